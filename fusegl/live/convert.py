"""Recompiles a function from its source, with hooks."""

from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from fusegl.live import source
from fusegl.live.hooks import Hooks
from fusegl.live.instrument import MARK, Instrumenter, Unconvertible
from fusegl.live.instrument_rolling import RollingInstrumenter
from fusegl.live.warning_filter import filtered


def converted(function: FunctionType, hooks: Hooks) -> FunctionType | None:
    """It has the function's own globals and cells. None if its source can't be used."""
    code = _converted_code(function.__code__, function.__code__.co_filename, hooks)
    if code is None:
        return None
    result = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    result.__kwdefaults__, result.__qualname__ = function.__kwdefaults__, function.__qualname__
    return result


@lru_cache(maxsize=4096)
def _converted_code(code: CodeType, filename: str, hooks: Hooks) -> CodeType | None:
    """Equal code may come from two files."""
    try:
        with filtered("ignore"):  # Python has warned of this source's syntax already
            if (definition := source.definition_of(code)) is None:
                return None
            kind = RollingInstrumenter if hooks.rolls else Instrumenter
            instrumenter = kind(hooks, definition.class_name)
            instrumenter.convert(definition.node)
            new = source.compiled(definition, code)
    except (Unconvertible, SyntaxError, RecursionError):
        return None
    return _linked(new, instrumenter.objects, new.co_qualname, code.co_qualname)


def _linked(constant: Any, objects: list[Any], name: str, real_name: str) -> Any:
    """With the objects in place of their marks, and with the function's real name."""
    if type(constant) is str and constant.startswith(MARK):
        return objects[int(constant.removeprefix(MARK))]
    if type(constant) is tuple:
        return tuple(_linked(each, objects, name, real_name) for each in constant)
    if type(constant) is CodeType:
        constants = _linked(constant.co_consts, objects, name, real_name)
        return constant.replace(
            co_consts=constants, co_qualname=constant.co_qualname.replace(name, real_name, 1)
        )
    return constant
