"""What the source tells about a loop or a branch, before it runs; and branches without jumps."""

import ast
from collections.abc import Callable, Iterable, Iterator

from fusegl.live import source

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INTROSPECTION = {"locals", "vars", "dir", "eval", "exec", "super"}  # they look at their caller's frame
_RESULT = "(result)"  # which no variable of the user's can be called
_MOST_EXITS = 8  # each takes what follows it one level deeper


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


def unchained(test: ast.Compare) -> ast.expr:
    """`a < b and b < c` for `a < b < c`, if `b` may as well be evaluated twice."""
    inner = [node for middle in test.comparators[:-1] for node in ast.walk(middle)]
    if not inner or any(isinstance(node, ast.Call | ast.Attribute) for node in inner):
        return test
    if not can_be_deferred(*test.comparators):
        return test
    lefts = [test.left, *map(source.copied, test.comparators[:-1])]
    parts = zip(lefts, test.ops, test.comparators, strict=True)
    pairs = [ast.copy_location(ast.Compare(left, [op], [right]), test) for left, op, right in parts]
    return ast.copy_location(ast.BoolOp(ast.And(), list(pairs)), test)


def without_continue(body: list[ast.stmt]) -> list[ast.stmt]:
    """A loop's body, in which what follows `if c: continue` is the `else` of that."""
    return _without(ast.Continue, body, lambda _: ast.Pass()) or body


def with_one_return(body: list[ast.stmt]) -> list[ast.stmt]:
    """Likewise a function's, if it returns from inside an `if`."""
    is_early = any(isinstance(each, ast.If) and _exits(ast.Return, [each]) for each in body)
    if not is_early or not _INTROSPECTION.isdisjoint(names(*body)):
        return body

    def bound(node: ast.stmt) -> ast.stmt:
        value = getattr(node, "value", None) or ast.Constant(None)
        return ast.Assign([ast.Name(_RESULT, ast.Store())], value)

    new = _without(ast.Return, body, bound)
    if not new:
        return body
    first, last = bound(ast.Return()), ast.Return(ast.Name(_RESULT, ast.Load()))
    return [ast.copy_location(first, body[0]), *new, ast.copy_location(last, body[-1])]


def _exits(kind: type, statements: list[ast.stmt]) -> int:
    """How many there are, at the top or inside `if` statements."""
    inner = sum(_exits(kind, each.body + each.orelse) for each in statements if isinstance(each, ast.If))
    return inner + sum(isinstance(each, kind) for each in statements)


def _always_exits(kind: type, statements: list[ast.stmt]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _always_exits(kind, last.body) and _always_exits(kind, last.orelse)
    return isinstance(last, kind)


def _without(
    kind: type, statements: list[ast.stmt], replaced: Callable[[ast.stmt], ast.stmt]
) -> list[ast.stmt] | None:
    """With each exit as the last thing that happens, and then replaced. None if that takes copying code."""
    if _exits(kind, statements) > _MOST_EXITS:
        return None
    for position, node in enumerate(statements):
        if not _exits(kind, [node]):
            continue
        before, rest = statements[:position], statements[position + 1 :]
        sides = [node.body, node.orelse] if isinstance(node, ast.If) else []
        going_on = [side for side in sides if not _always_exits(kind, side)]
        if rest and len(going_on) != 1:  # even dead code makes variables local, so it has to stay
            return None
        if not isinstance(node, ast.If):
            return [*before, ast.copy_location(replaced(node), node)]
        body, orelse = (_without(kind, side + rest * (side in going_on), replaced) for side in sides)
        if body is None or orelse is None:
            return None
        return [*before, ast.copy_location(ast.If(node.test, body, orelse), node)]
    return statements
