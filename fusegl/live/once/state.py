"""What a function keeps from call to call: the values under the names that its source assigns and reads."""

import ast
import builtins
import linecache
import re
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

from fusegl.ir.line import Line
from fusegl.live.members import Origin, is_ours, origin
from fusegl.live.once.outside import ChangingOutside
from fusegl.live.whole.outside import content, global_names, items_of
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import trees

_CONSTRUCTORS = ("__init__", "__post_init__")
_ADDING = ("append", "appendleft", "add", "extend", "insert", "update", "setdefault")
_COLLECTIONS = (tuple, list, dict, set, deque)
_LIBRARIES = ("np", "numpy", "math", "logging", "logger", "warnings")
_DEEPEST = 3


def kept(outside: ChangingOutside, names: set[str] | None = None) -> list[Any]:
    """Those values and all that they hold, as far as this call has come upon them. `names` picks some."""
    functions, sources = _entered(outside)
    changing = set().union(*map(_changing, sources))
    if names is not None:
        changing &= names
    found = [value for name, value in _named(outside, functions) if name in changing or not all(sources)]
    last = found
    for _ in range(_DEEPEST):
        last = [item for each in last if isinstance(each, _COLLECTIONS) for item in items_of(each)]
        found = found + last
    return found


def _entered(outside: ChangingOutside) -> tuple[list[FunctionType], list[str]]:
    """The functions, and the texts of their files."""
    functions = [each for each in outside.entered if origin(each) in (Origin.USER, Origin.LIBRARY)]
    files = {each.__code__.co_filename for each in functions}
    return functions, ["".join(linecache.getlines(file)) for file in files]


def names_of_results(outside: ChangingOutside) -> set[str]:
    """Those under which this call's functions, or ones that they name, keep more than a function of a key."""
    functions, sources = _entered(outside)
    codes = [each.__code__ for each in functions]
    named = {name for code in codes for name in (code.co_name, *code.co_names, *code.co_freevars)}
    return {name for source in sources for function, name in _results(source) if function in named}


@lru_cache(maxsize=16)
def _results(source: str) -> set[tuple[str, str]]:
    """Each with the name of the function that assigns it."""
    tree, found = _parsed(source), set()
    for function in ast.walk(tree) if tree else ():
        if isinstance(function, ast.FunctionDef) and function.name not in _CONSTRUCTORS:
            found |= {(function.name, name) for name in _from_arguments(function)}
    return found


def _from_arguments(function: ast.FunctionDef) -> set[str]:
    """The names that get something from its arguments, other than by way of a key."""
    keys: list[ast.AST] = []
    flows: list[tuple[list[ast.AST], ast.AST]] = []
    for node in ast.walk(function):
        if isinstance(node, ast.Subscript):
            keys += getattr(node.slice, "elts", [node.slice])
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            keys += [each for each in (node.left, *node.comparators) if _is_rounded_in(function, each)]
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for each in targets for part in getattr(each, "elts", [each])]
            flows.append(([each for part in parts for each in _targets(part) or [part]], node.value))
        elif isinstance(node, ast.Call):
            flows += [(_targets(node), each) for each in (*node.args, *node.keywords)]
    blocked = {"", "self", "cls", *map(_name, keys)}
    found = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)} - blocked
    while True:
        reaching = (targets for targets, value in flows if found & set(map(_name, ast.walk(value))))
        if not (new := {_name(each) for targets in reaching for each in targets} - blocked - found):
            return found
        found |= new


def _is_rounded_in(function: ast.FunctionDef, name: ast.AST) -> bool:
    """Whether it is a local variable that is assigned an `int(...)`."""
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == ast.unparse(name):
            return isinstance(name, ast.Name) and ast.unparse(node.value).startswith("int(")
    return False


def names_under_test(line: Line | None) -> set[str] | None:
    """Those in the branches of the `if` on this line; None if it may decide on any other code too."""
    if not line or not (tree := _parsed("".join(linecache.getlines(line.file)))):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.If) and node.lineno <= line.number <= (node.test.end_lineno or 0):
            inside = [each for statement in (*node.body, *node.orelse) for each in ast.walk(statement)]
            return None if any(map(_leads_elsewhere, inside)) else set(map(_name, inside))
    return None


def _leads_elsewhere(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        root = ast.unparse(node.func).partition(".")[0]
        return not (hasattr(builtins, root) or root in _LIBRARIES or _name(node.func)[1:] in _ADDING)
    return isinstance(node, ast.Return | ast.Break | ast.Continue | ast.Raise)


def _named(outside: ChangingOutside, functions: list[FunctionType]) -> Iterator[tuple[str, Any]]:
    used = set()
    for function in functions:
        code = function.__code__
        used |= {*code.co_names, *(each for each in code.co_consts if type(each) is str)}
        yield from ((name, function.__globals__.get(name)) for name in global_names(code))
        yield from zip(code.co_freevars, map(content, function.__closure__ or ()), strict=True)
    for holder in outside.marked().values():
        if is_stand_in(holder) or is_immutable(holder) or is_ours(holder) or isinstance(holder, ModuleType):
            continue
        if any(holder is each.__globals__ for each in functions):
            continue
        if isinstance(holder, _COLLECTIONS):
            name = re.split(r"\W+", outside.label(holder).rstrip("']"))[-1]
            yield from ((name, holder), (f".{name}", holder))
        members = holder if isinstance(holder, dict) else trees.attributes(holder)
        yield from ((f".{name}", members[name]) for name in used if name in members)


@lru_cache(maxsize=16)
def _parsed(source: str) -> ast.AST | None:
    try:
        return ast.parse(source)
    except SyntaxError:  # the file has been edited since
        return None


@lru_cache(maxsize=16)
def _changing(source: str) -> set[str]:
    """The names that a function other than a constructor assigns or adds to, and that some code reads."""
    if not (tree := _parsed(source)):
        return {dot + name for name in re.findall(r"\w+", source) for dot in ("", ".")}
    written: list[ast.AST] = []
    declared = set()
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.Lambda):
            is_constructor = getattr(function, "name", "") in _CONSTRUCTORS
            for node in () if is_constructor else ast.walk(function):
                written += _targets(node)
                if isinstance(node, ast.Global | ast.Nonlocal):
                    declared.update(node.names)
    loads = (node for node in ast.walk(tree) if isinstance(getattr(node, "ctx", None), ast.Load))
    read = set(map(_name, set(loads) - set(written)))
    return ({*map(_name, written)} | declared) & read - {""}


def _targets(node: ast.AST) -> list[ast.AST]:
    """The expressions for what it changes."""
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return [node] if isinstance(node, ast.Attribute) else [node, node.value]
    if isinstance(node, ast.keyword) and node.arg == "out":
        return [node.value]
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return []
    if node.func.attr == "copyto":
        return [*node.args[:1]]
    return [node.func.value] if node.func.attr in _ADDING else []


def _name(node: ast.AST) -> str:
    """That of an attribute or an item starts with a dot."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return f".{name}"
    return ""
