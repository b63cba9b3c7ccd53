"""The names and texts that a function's code spells."""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType
from typing import Any, NamedTuple


class Spelled(NamedTuple):
    """Each in the order of the code."""

    names: list[str]  # of all that it reads, whether as a global, as an attribute or by a text
    globals: list[str]
    modules: list[str]  # that it imports, and that are loaded
    whole: set[str]  # the globals that it uses other than as `name["key"]`
    keys: set[tuple[str, str]]  # each `name["key"]` that it reads, other than to update it


def by(code: CodeType, namespace: dict[str, Any]) -> Spelled:
    spelled = Spelled(list(texts_in(code)), [], [], set(), set())
    for each in _nested(code):
        instructions = [one for one in dis.get_instructions(each) if one.opname != "EXTENDED_ARG"]
        for index, instruction in enumerate(instructions):
            kind, name = instruction.opname, instruction.argval
            if kind == "IMPORT_NAME":
                spelled.modules.extend(_modules(name, namespace.get("__package__")))
            elif instruction.opcode in dis.hasname and kind.startswith(("LOAD", "IMPORT")):
                spelled.names.append(name)
            if kind in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace:
                spelled.globals.append(name)
                _note_use(spelled, name, instructions[index + 1 : index + 3])
    return spelled


def _note_use(spelled: Spelled, name: str, following: list[dis.Instruction]) -> None:
    match [(each.opname, each.argval) for each in following]:
        case [("LOAD_CONST", str()), ("STORE_SUBSCR", _) | ("COPY", 2)]:  # `=`, or `+=` and the like
            pass
        case [("LOAD_CONST", str(key)), (kind, _)] if kind == "BINARY_SUBSCR" or following[1].argrepr == "[]":
            spelled.keys.add((name, key))
        case _:
            spelled.whole.add(name)


def texts_in(code: CodeType) -> Iterator[str]:
    for each in _nested(code):
        for constant in each.co_consts:
            items = constant if isinstance(constant, tuple) else (constant,)
            yield from (item for item in items if isinstance(item, str))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _modules(name: str, package: str | None) -> list[str]:
    """Those that an import of this name may mean, absolute or relative."""
    names = [name, name.partition(".")[0]]
    with suppress(ImportError):  # past the top package
        for level in range(1, 4):
            names.append(resolve_name("." * level + name, package))
    return [each for each in dict.fromkeys(names) if each in sys.modules]
