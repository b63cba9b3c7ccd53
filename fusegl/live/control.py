"""What the source tells about a loop or a branch, before it runs."""

import ast
from collections.abc import Iterable, Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INTROSPECTION = {"locals", "vars", "dir", "eval", "exec", "super"}  # they look at their caller's frame


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those below it, but for the insides of inner functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from own_nodes(child)


def names(*nodes: ast.AST) -> list[str]:
    """Of the variables that they may read or bind."""
    found: dict[str, None] = {}
    for each in (inner for node in nodes for inner in ast.walk(node)):
        if isinstance(each, ast.Name):
            found[each.id] = None
        elif isinstance(each, ast.alias):
            found[each.asname or each.name.partition(".")[0]] = None
        elif isinstance(each, ast.Nonlocal):
            found |= dict.fromkeys(each.names)
        elif bound := getattr(each, "name", None) or getattr(each, "rest", None):
            found[bound] = None
    return list(found)


def runs_through(statements: Iterable[ast.AST], *exits: type) -> bool:
    """Whether they end at their end, or with an error. `exits` count only outside inner loops."""
    for node in statements:
        if isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom, ast.Await, *exits)):
            return False
        if isinstance(node, ast.Name) and node.id in _INTROSPECTION - {"super"}:
            return False
        if isinstance(node, ast.For | ast.While):
            if not runs_through(node.orelse, *exits) or not runs_through(ast.iter_child_nodes(node)):
                return False
        elif not isinstance(node, _SCOPES) and not runs_through(ast.iter_child_nodes(node), *exits):
            return False
    return True


def can_be_deferred(*expressions: ast.expr) -> bool:
    """Whether they mean the same inside a lambda."""
    return runs_through(expressions, ast.NamedExpr) and _INTROSPECTION.isdisjoint(names(*expressions))


def temporaries(loop: ast.For) -> tuple[str, ...]:
    """The variables that each iteration seems to bind before it reads them."""
    is_bound_first: dict[str, bool] = {}

    def meet(node: ast.AST, binds: bool = False) -> None:
        if binds and isinstance(node, ast.Tuple | ast.List):
            for each in node.elts:
                meet(each, binds)
            return
        for name in names(node):
            is_bound_first.setdefault(name, binds and isinstance(node, ast.Name))

    def visit(statement: ast.stmt) -> None:
        if isinstance(statement, ast.Assign):
            meet(statement.value)
            for target in statement.targets:
                meet(target, binds=True)
        elif isinstance(statement, ast.For):
            if statement is not loop:
                meet(statement.iter)
            meet(statement.target, binds=True)
            for each in statement.body:
                visit(each)
        else:
            meet(statement)

    visit(loop)
    return tuple(name for name, is_temporary in is_bound_first.items() if is_temporary)
