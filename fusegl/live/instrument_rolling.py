"""Adds the hooks that only a trace has: they roll a `for` loop, and run both sides of a branch in one."""

import ast
from typing import Any

from fusegl.live import control
from fusegl.live.instrument import Instrumenter, lambda_of, literal, nesting_of

_SOURCES = ("range", "enumerate", "zip", "reversed")
_MOST_BLOCKS = 8  # Python allows twenty nested loops, `with` and `try` statements in all


class RollingInstrumenter(Instrumenter):
    _blocks = 0  # that have been put around the statement being converted

    def _body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self._block(control.with_one_return(statements))

    # Loops

    def visit_For(self, node: ast.For) -> ast.AST:
        if not control.runs_through(node.body, ast.Break):
            return super().visit_For(node)
        node.body = control.without_continue(node.body)
        reader, temporaries = _reader(node.target, *node.body), literal(control.temporaries(node))
        nesting, site = literal(nesting_of(node.target)), self._object(object())
        iterable, node.iter = self._source(node.iter), literal(None)
        self.generic_visit(node)
        node.iter = self._hook("iterations", iterable, nesting, site, reader, temporaries)
        return node

    def _source(self, node: Any) -> Any:
        """Nothing else can get hold of a `zip` that is made here, so a hook may give something else."""
        if not isinstance(node, ast.Call) or getattr(node.func, "id", None) not in _SOURCES:
            return self.visit(node)
        hook = self._hook("source", node.func, *map(self._source, node.args))
        hook.keywords = list(map(self.visit, node.keywords))
        return ast.copy_location(ast.Call(hook, [], []), node)

    # Decisions

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return self._condition(node) if isinstance(node.op, ast.Not) else super().visit_UnaryOp(node)

    def visit_If(self, node: Any) -> ast.AST:
        """A hook may have both sides run, as the iterations of a loop."""
        sides = [*node.body, *node.orelse]
        if not control.runs_through(sides, ast.Break, ast.Continue) or self._blocks >= _MOST_BLOCKS:
            return super().visit_If(node)
        reader = _reader(*sides)
        self._blocks += 1
        each = self._hook("sides", self._condition(node.test), reader)
        branch = ast.If(self._hook("side"), self._block(node.body), self._block(node.orelse))
        self._blocks -= 1
        return ast.For(ast.Tuple([], ast.Store()), each, [ast.copy_location(branch, node)], [])

    def visit_IfExp(self, node: Any) -> ast.AST:
        if not control.can_be_deferred(node.body, node.orelse):
            return super().visit_IfExp(node)
        return self._chosen(self._condition(node.test), self.visit(node.body), self.visit(node.orelse))

    def _chosen(self, test: ast.expr, first: ast.expr, second: ast.expr) -> ast.expr:
        return self._hook("chosen", test, lambda_of(first), lambda_of(second))

    def _condition(self, test: ast.expr) -> ast.expr:
        """An expression that is a bool, or stands for one."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._chosen(self._condition(test.operand), literal(False), literal(True))
        if isinstance(test, ast.Compare):
            test = control.unchained(test)
        if not isinstance(test, ast.BoolOp):
            return self._hook("truth", self.visit(test))
        if not control.can_be_deferred(*test.values[1:]):
            as_bool = ast.IfExp(self._tested(self.visit(test)), literal(True), literal(False))
            return self._hook("truth", as_bool)
        *others, result = map(self._condition, test.values)
        for each in reversed(others):
            options = (result, literal(False)) if isinstance(test.op, ast.And) else (literal(True), result)
            result = self._chosen(each, *options)
        return result


def _reader(*nodes: ast.AST) -> ast.Lambda:
    """A function whose cells are the variables that these name. It is never called."""
    return lambda_of(ast.Tuple([ast.Name(name, ast.Load()) for name in control.names(*nodes)], ast.Load()))
