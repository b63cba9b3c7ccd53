"""Rewrites a function's syntax tree so that all that it does passes through `Hooks`.

`f(x)` becomes `hooks.call(f, x)()`. The hook sees the arguments, but has no frame on the stack while `f`
runs, so `super()`, `locals()` and a warning's `stacklevel` still work. Operators, subscripts and attributes
are calls too. An inner function stays as it is, since it may escape: it is converted when a hook calls it.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from fusegl.live import control, source
from fusegl.live.hooks import Hooks, Nesting
from fusegl.live.operators import FUNCTIONS, IN_PLACE

MARK = "\0fusegl "  # starts a constant that stands for an object, as `compile` takes only literals


class Unconvertible(Exception):
    """The function does something that no hook could see."""


class Instrumenter(ast.NodeTransformer):
    def __init__(self, hooks: Hooks, class_name: str) -> None:
        self.objects: list[Any] = []
        self._hooks, self._class_name = hooks, class_name.lstrip("_")
        self._shared: dict[str, ast.AST] = {}  # the `global` or `nonlocal` statement for each of their names

    def convert(self, function: Any) -> None:
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
            return
        for node in control.own_nodes(function):
            if isinstance(node, ast.Global | ast.Nonlocal):
                self._shared |= dict.fromkeys(node.names, node)
        # They move to the top, as a loop's body is there twice.
        declarations = list(dict.fromkeys(self._shared.values()))
        function.body = [*declarations, *self._body(function.body)]

    def _body(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """The function's own."""
        return self._block(statements)

    def visit(self, node: Any) -> Any:
        new = super().visit(node)
        for each in new if isinstance(new, list) else [new]:
            if not hasattr(each, "lineno"):
                ast.copy_location(each, node)
        return new

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block = ast.Module(statements, [])
        self.generic_visit(block)
        return block.body

    def _object(self, value: Any) -> ast.expr:
        self.objects.append(value)
        return ast.Constant(f"{MARK}{len(self.objects) - 1}")

    def _hook(self, name: str, *args: ast.expr) -> ast.Call:
        return _method(self._object(self._hooks), name, *args)

    def _call(self, function: Any, *args: ast.expr) -> ast.Call:
        return ast.Call(self._hook("call", self._object(function), *args), [], [])

    def _seen(self, value: Any) -> Any:
        return value if value is None or isinstance(value, ast.Constant) else self._hook("seen", value)

    def _tested(self, value: ast.expr) -> ast.expr:
        """Python asks for the truth of each operand of a condition's `and` or `or` only once."""
        if isinstance(value, ast.BoolOp):
            value.values[-1] = self._tested(value.values[-1])
            return value
        return self._hook("tested", value)

    def _unseen(self, what: str) -> ast.stmt:
        return ast.Expr(self._hook("unseen", ast.Constant(what)))

    # Calls and operators

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        hook = self._hook("call", node.func, *node.args)
        hook.keywords = node.keywords
        return ast.Call(hook, [], [])

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.generic_visit(node)
        if node.arg is None:
            node.value = self._hook("mapping", node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self._call(FUNCTIONS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.operand, ast.Constant):
            return node
        if isinstance(node.op, ast.Not):
            return ast.UnaryOp(node.op, self._tested(node.operand))
        return self._call(FUNCTIONS[type(node.op)], node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        (op, *others), right = node.ops, node.comparators[0]
        if others:
            return ast.Compare(self._seen(node.left), node.ops, list(map(self._seen, node.comparators)))
        if isinstance(op, ast.Is | ast.IsNot) and isinstance(right, ast.Constant):
            may_be_traced = self._hooks.rolls and type(right.value) is bool
            if not may_be_traced:
                return node
        return self._call(FUNCTIONS[type(op)], node.left, right)

    # Attributes and subscripts

    def _access(self, node: ast.Attribute | ast.Subscript) -> tuple[tuple[Any, Any, Any], ast.expr]:
        """The functions that get, set and delete it, and its name or key."""
        if isinstance(node, ast.Subscript):
            return (operator.getitem, operator.setitem, operator.delitem), node.slice
        name = node.attr
        if self._class_name and name.startswith("__") and not name.endswith("__"):
            name = f"_{self._class_name}{name}"
        return (getattr, setattr, delattr), ast.Constant(name)

    def visit_Attribute(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        (get, put, delete), key = self._access(node)
        if isinstance(node.ctx, ast.Load):
            return self._call(get, node.value, key)
        change = put if isinstance(node.ctx, ast.Store) else delete
        return ast.Subscript(self._hook("target", self._object(change), node.value), key, node.ctx)

    visit_Subscript = visit_Attribute

    # Assignments

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            self._require_local(node.id)
        return node

    def _require_local(self, name: str | None) -> None:
        """Only an assignment shows the hooks what it binds to a global or nonlocal name."""
        if name in self._shared:
            raise Unconvertible

    def _bound(self, target: ast.expr, value: ast.expr, is_alone: bool = True) -> tuple[Any, ast.expr]:
        """The target and the converted value of an assignment."""
        nesting = nesting_of(target)
        if nesting is not None and is_alone:
            value = self._hook("unpacked", value, literal(nesting))
        elif nesting is not None:  # the other targets must get the value itself
            value = self._seen(value)
        names = [each for each in _leaves(target) if isinstance(each, ast.Name) and each.id in self._shared]
        for name in names:
            reader = lambda_of(ast.Name(name.id, ast.Load()))
            value = self._hook("stored", ast.Constant(name.id), reader, value)
        shared, self._shared = self._shared, {}
        target, self._shared = self.visit(target), shared
        return target, value

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = self.visit(node.value)
        for position, target in enumerate(node.targets):
            node.targets[position], node.value = self._bound(target, node.value, len(node.targets) == 1)
        return node

    def visit_AnnAssign(self, node: Any) -> ast.AST:
        if node.value is not None:
            node.target, node.value = self._bound(node.target, self.visit(node.value))
        return node

    visit_NamedExpr = visit_AnnAssign

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        function, target, value = IN_PLACE[type(node.op)], node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            target, value = self._bound(target, self._call(function, ast.Name(target.id, ast.Load()), value))
            return ast.Assign([target], value)
        self.generic_visit(target)
        (get, put, _), key = self._access(target)
        loaded = self._hook("loaded", self._object(get), target.value, key)
        return ast.Expr(_method(loaded, "update", self._object(put), self._object(function), value))

    def visit_Global(self, node: ast.stmt) -> ast.AST:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    # Decisions

    def visit_Assert(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        node.test = self._tested(node.test)
        return node

    visit_If = visit_IfExp = visit_Assert

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values[:-1] = [self._tested(value) for value in node.values[:-1]]
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        """Its patterns stay as they are. The hook is shown the values and classes that they name."""
        patterns = [each for case in node.cases for each in ast.walk(case.pattern)]
        for each in patterns:
            self._require_local(getattr(each, "name", None) or getattr(each, "rest", None))
        names = [each.value for each in patterns if isinstance(each, ast.MatchValue)]
        names += [each.cls for each in patterns if isinstance(each, ast.MatchClass)]
        named = ast.List([self.visit(source.copied(name)) for name in names], ast.Load())
        any_length = ast.Constant(any(map(_fits_any_length, patterns)))
        node.subject = self._hook("matched", self.visit(node.subject), named, any_length)
        for case in node.cases:
            if case.guard:  # the next pattern may read what the guard has written
                case.guard = self._hook(
                    "matched", self.visit(case.guard), ast.List([], ast.Load()), any_length
                )
            case.body = self._block(case.body)
        return node

    # Loops

    def _if_watched(self, hooked: Any, plain: Any) -> Any:
        """An iteration may run without hooks, which would slow a loop over scalars thirty times."""
        is_watched = _method(self._object(self._hooks.new_loop()), "is_watched")
        if isinstance(hooked, list):
            return [ast.If(is_watched, hooked, plain)]
        return ast.IfExp(is_watched, hooked, plain)

    def _items(self, iterable: ast.expr, nesting: Nesting) -> ast.expr:
        return self._hook("items", iterable, literal(nesting))

    def visit_For(self, node: ast.For) -> ast.AST:
        plain, nesting = _plain(node.body), nesting_of(node.target)
        self.generic_visit(node)
        node.iter, node.body = self._items(node.iter, nesting), self._if_watched(node.body, plain)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        plain_test, plain = source.copied(node.test), _plain(node.body)
        self.generic_visit(node)
        node.test = self._if_watched(self._tested(node.test), plain_test)
        node.body = self._if_watched(node.body, plain)
        return node

    def _repeated(self, value: ast.expr, hook: Callable[[ast.expr], ast.expr] = lambda value: value) -> Any:
        """A part of a comprehension, which is evaluated for each item."""
        plain = source.copied(value)
        return self._if_watched(hook(self.visit(value)), plain)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = self._items(self.visit(node.iter), nesting_of(node.target))
        node.target = self.visit(node.target)
        node.ifs = [self._repeated(test, self._tested) for test in node.ifs]
        return node

    def visit_ListComp(self, node: Any) -> Any:
        node.generators = list(map(self.visit, node.generators))
        if isinstance(node.elt, ast.Starred):  # since Python 3.15
            node.elt = self.visit(node.elt)
        else:
            node.elt = self._repeated(node.elt)
        return node

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        if isinstance(node.elt, ast.Starred):
            raise Unconvertible
        node.generators = list(map(self.visit, node.generators))
        node.elt = self._repeated(node.elt, self._seen)
        return node

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        if node.value is None:  # `{**each for ...}`, since Python 3.15
            raise Unconvertible
        node.generators = list(map(self.visit, node.generators))
        node.key, node.value = self._repeated(node.key, self._seen), self._repeated(node.value)
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self._hook("generator", self.visit_ListComp(node))

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = self._items(node.value, None)
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return ast.YieldFrom(self._items(self.visit(node.value), None))

    # What hashes or formats a value

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        for position, key in enumerate(node.keys):
            if key is None:
                node.values[position] = self._hook("mapping", node.values[position])
        node.keys = list(map(self._seen, node.keys))
        return node

    def visit_Set(self, node: ast.Set) -> ast.AST:
        self.generic_visit(node)
        return ast.Set([ast.Starred(self._seen(ast.List(node.elts, ast.Load())), ast.Load())])

    def visit_FormattedValue(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        node.value = self._seen(node.value)
        return node

    # Other statements

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        nesting = literal(nesting_of(node.optional_vars))
        self.generic_visit(node)
        node.context_expr = self._hook("context", node.context_expr, nesting)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self._require_local(node.name)
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(self._hook("caught")), node))
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.AST]:
        for alias in node.names:
            self._require_local(alias.asname or alias.name.partition(".")[0])
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.Import):
            imports = [(name, (), 0) for name in names]
        else:
            imports = [(node.module or "", tuple(names), node.level)]  # type: ignore[list-item]
        return [node, *(ast.Expr(self._hook("imported", *map(literal, each))) for each in imports)]

    visit_ImportFrom = visit_Import

    def visit_Lambda(self, node: Any) -> Any:
        node.args.defaults = list(map(self.visit, node.args.defaults))
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        return node

    def visit_FunctionDef(self, node: Any) -> ast.AST:
        self._require_local(node.name)
        node.decorator_list = [self._hook("hooked", self.visit(each)) for each in node.decorator_list]
        return self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.AST]:
        return [self._unseen(f"the definition of the class {node.name}"), node]


def _fits_any_length(pattern: ast.AST) -> bool:
    parts = pattern.patterns if isinstance(pattern, ast.MatchSequence) else []
    return len(parts) == 1 and isinstance(parts[0], ast.MatchStar)


def literal(value: Any) -> ast.Constant:
    return ast.Constant(value)


def lambda_of(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


def _method(holder: ast.expr, name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(holder, name, ast.Load()), list(args), [])


def _plain(statements: list[ast.stmt]) -> list[ast.stmt]:
    """An unconverted copy, without the declarations that have moved to the top."""
    block = source.copied(ast.Module(statements, []))
    for node in list(control.own_nodes(block)):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.__class__ = ast.Pass  # type: ignore[assignment]
    return block.body


def nesting_of(target: ast.expr | None) -> Nesting:
    if isinstance(target, ast.Starred):
        return nesting_of(target.value)
    return tuple(map(nesting_of, target.elts)) if isinstance(target, ast.Tuple | ast.List) else None


def _leaves(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        for each in target.elts:
            yield from _leaves(each)
    else:
        yield target.value if isinstance(target, ast.Starred) else target
