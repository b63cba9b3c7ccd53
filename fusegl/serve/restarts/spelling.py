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


def by(code: CodeType, namespace: dict[str, Any]) -> Spelled:
    spelled = Spelled(list(texts_in(code)), [], [])
    for each in _nested(code):
        for instruction in dis.get_instructions(each):
            kind, name = instruction.opname, instruction.argval
            if kind == "IMPORT_NAME":
                spelled.modules.extend(_modules(name, namespace.get("__package__")))
            elif instruction.opcode in dis.hasname and kind.startswith(("LOAD", "IMPORT")):
                spelled.names.append(name)
            if kind in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace:
                spelled.globals.append(name)
    return spelled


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
