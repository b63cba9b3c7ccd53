"""Finds a function's definition in its source, and makes sure that this is the code which runs."""

import __future__

import ast
import dis
import linecache
import pickle
import sys
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

# A call on an imported name compiles to other instructions of these kinds outside its module.
_IGNORED = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "NOT_TAKEN"}
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR"}


class Definition(NamedTuple):
    node: ast.FunctionDef | ast.Lambda
    class_name: str  # of the class around it, which its private names are mangled with


def definition_of(code: CodeType) -> Definition | None:
    """A copy of its own. None if there is no source, or if that has been edited since it was run."""
    for candidate in _candidates(code):
        if getattr(candidate.node, "name", "<lambda>") != code.co_name:
            continue
        definition = Definition(_bare(candidate.node), candidate.class_name)
        try:
            if _behaviour(compiled(definition, code)) == _behaviour(code):
                return definition
        except SyntaxError:
            continue
    return None


def _candidates(code: CodeType) -> Iterator[Definition]:
    """A library's file may take a third of a second to parse, so the statement around it is tried first."""
    text = _text(code.co_filename)
    yield from _definitions(_parsed(_statement_around(code, text.split("\n"))), code.co_firstlineno)
    yield from _definitions(_parsed(text), code.co_firstlineno)


def _statement_around(code: CodeType, lines: list[str]) -> str:
    """A guess from the indentation, on its own lines."""
    last = max((line or 0 for *_, line in code.co_lines()), default=0)
    outermost = [i for i, line in enumerate(lines) if line[:1].isalpha() or line.startswith(("@", "_"))]
    start = max((i for i in outermost if i < code.co_firstlineno), default=0)
    end = min((i for i in outermost if i >= max(last, code.co_firstlineno)), default=len(lines))
    return "\n" * start + "\n".join(lines[start:end])


def compiled(definition: Definition, like: CodeType) -> CodeType:
    """The definition's code, inside a class of the right name and a function that has its free variables."""
    node = definition.node
    module: Any = _parse(f"class {definition.class_name or '_'}:\n def _({', '.join(like.co_freevars)}): ...")
    outer = module.body[0].body[0]
    if isinstance(node, ast.Lambda):
        outer.body = [ast.Expr(node)]
    elif node.name in like.co_freevars:
        outer.body = [node]
    else:
        outer.body = [ast.Global([node.name]), node]
    flags = like.co_flags & __future__.annotations.compiler_flag
    code: CodeType = compile(ast.fix_missing_locations(module), like.co_filename, "exec", flags, True)
    for _ in ("the class", "the outer function", "the definition"):
        code = [each for each in code.co_consts if type(each) is CodeType][-1]
    return code


def copied(node: ast.AST) -> Any:
    return pickle.loads(pickle.dumps(node))  # several times faster than `copy.deepcopy`


def _text(filename: str) -> str:
    if filename == "<string>" and sys.argv[:1] == ["-c"]:  # before Python 3.13, linecache lacks it
        return sys.orig_argv[-len(sys.argv)]
    return "".join(linecache.getlines(filename))


@lru_cache(maxsize=32)
def _parsed(text: str) -> ast.Module:
    try:
        return _parse(text)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _parse(text: str) -> ast.Module:
    """Python 3.11 fails a parse if another thread has parsed meanwhile, in a pause to collect garbage."""
    while True:
        try:
            return ast.parse(text)
        except SystemError as error:
            if "recursion depth mismatch" not in str(error):
                raise


def _definitions(parent: ast.AST, line: int, class_name: str = "") -> Iterator[Definition]:
    """Those that start at this line."""
    node: Any
    for node in ast.iter_child_nodes(parent):
        decorators = getattr(node, "decorator_list", None)
        first = getattr(decorators[0] if decorators else node, "lineno", line)
        if first <= line <= getattr(node, "end_lineno", line):
            if first == line and isinstance(node, ast.FunctionDef | ast.Lambda):
                yield Definition(node, class_name)
            yield from _definitions(node, line, node.name if isinstance(node, ast.ClassDef) else class_name)


def _bare(original: ast.FunctionDef | ast.Lambda) -> Any:
    """A copy without the parts that were evaluated when the function was defined."""
    node: Any = copied(original)
    node.decorator_list, node.type_params, node.returns = [], [], None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    return node


def _behaviour(code: CodeType) -> list[Any]:
    """Its instructions. Their columns tell apart the lambdas of one line."""
    instructions: list[Any] = []
    positions = {}
    for each in dis.get_instructions(code):
        positions[each.offset] = len(instructions)
        if each.opname not in _IGNORED:
            instructions.append(each)
    found: list[Any] = [code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount]
    argument: Any
    for each in instructions:
        if type(each.argval) is CodeType:
            argument = _behaviour(each.argval)
        elif each.opcode in dis.hasjrel:
            argument = positions[each.argval]
        else:
            argument = type(each.argval), each.argval
        where = each.positions if each.opname.startswith(("LOAD_FAST", "STORE")) else None
        found.append((_SAME_AS.get(each.opname, each.opname), argument, where))
    return found
