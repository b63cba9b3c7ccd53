"""Makes one NumPy call on `Array`s: as a whole plan where there is one, and else through the host."""

import logging
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from fusegl.api.array import Array, check_fits, sole_device, to_device
from fusegl.api.cache import Cache, Refused
from fusegl.api.compiled import compiled_for
from fusegl.api.options import Options
from fusegl.api.variant import Variant
from fusegl.errors import LimitError, TraceError
from fusegl.ir import dtypes
from fusegl.ir.spec import loses_meaning
from fusegl.live.floating_point import errstate_raises
from fusegl.live.whole.call import refusal, trace
from fusegl.live.whole.results import View
from fusegl.runtime.closing import despite_closing
from fusegl.runtime.device import Device
from fusegl.trace import trees
from fusegl.trace.arguments import Arguments, Parameters

Function = Callable[..., Any]

_OPTIONS = Options(fullgraph=True, host_calls=False, is_partial=True)
_PARAMETERS = Parameters(lambda *args, **kwargs: None, ())
_MOST_LEAVES = 256
_FOR_NUMPY = object()  # there is no plan, or it has failed and changed nothing


def call(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The function must return each argument that it writes to, or else write the first and return None."""
    result = _FOR_NUMPY if errstate_raises() else despite_closing(_on_device, function, args, kwargs)
    return _on_host(function, args, kwargs) if result is _FOR_NUMPY else result


def _on_device(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        named = {name: _as_input(value) for name, value in kwargs.items()}
        arguments = Arguments(_PARAMETERS, tuple(map(_as_input, args)), named, _MOST_LEAVES)
        variant, numbers = _planned(function, arguments)
        if type(variant) is not Variant:
            return _FOR_NUMPY
        arrays = list(arguments.arrays)
        _unshare(variant, arrays)
        result = variant.run(arrays, numbers, resident=True, arguments=arguments)
    except (TraceError, TypeError, ValueError, IndexError, ArithmeticError):
        return _FOR_NUMPY  # which has an answer, or raises its own error
    pattern = variant.trace.result
    if type(pattern) is View and type(pattern.base) is int and pattern.layout is None:
        return arguments.arrays[pattern.base]  # as from `astype(copy=False)`
    return result


def _unshare(variant: Variant, arrays: list[Any]) -> None:
    """One NumPy call reads its operands as if before it writes, so a view's own copy can stand for it."""
    for position, array in enumerate(arrays):
        if type(array) is Array and position not in variant.written:
            is_overwritten = any(array is arrays[each]._owner for each in variant.written)
            arrays[position] = array._copy() if is_overwritten else array._contents()


def _as_input(value: Any) -> Any:
    """The items of a list would be part of the cache key."""
    if type(value) is tuple:
        return tuple(map(_as_input, value))
    return np.asarray(value) if type(value) is list else value


@lru_cache(maxsize=256)
def _plans(function: Function) -> Cache[Variant | Refused]:
    return Cache()


def _planned(function: Function, arguments: Arguments) -> tuple[Variant | Refused, list[Any]]:
    device, plans = _device_of(arguments.arrays), _plans(function)
    if found := plans.find((device, arguments.key), arguments.floats):
        return found
    try:
        variant: Variant | Refused = _compiled(function, arguments, device)
    except TraceError as error:
        logging.getLogger("fusegl").info("%s of an Array goes through the host: %s", function.__name__, error)
        variant = Refused(refusal(error, []), device)
    plans.add((device, arguments.key), variant)
    return variant, variant.trace.tape.values if type(variant) is Variant else []


def _compiled(function: Function, arguments: Arguments, device: Device) -> Variant:
    # A function of ours is traced as it is, without hooks.
    traced = trace(lambda *args, **kwargs: function(*args, **kwargs), arguments)
    written = [arguments.arrays[each.argument] for each in traced.outputs if each.argument is not None]
    if any(type(array) is not Array for array in written):
        raise TraceError("it writes to an ndarray")
    for node in traced.graph.outputs:  # the host would only fill its memory in vain
        check_fits(device, node.shape, node.dtype)
    try:
        compiled = compiled_for(traced.graph, function.__name__, device, _OPTIONS, keeps=False).completed()
    except LimitError as error:
        raise TraceError(error) from None
    if compiled.lack:
        raise TraceError(compiled.lack)
    return Variant(traced, compiled, arguments, 0)


def _device_of(values: list[Any]) -> Device:
    return sole_device({value.device for value in values if type(value) is Array}, "the operation")


def _on_host(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    arrays = {id(leaf): leaf for leaf in trees.leaves((args, kwargs)) if type(leaf) is Array}
    device = despite_closing(_device_of, list(arrays.values()))
    copies = {key: _downloaded(array) for key, array in arrays.items()}
    originals = {id(copies[key]): array for key, array in arrays.items() if not array._is_scalar}
    args, kwargs = trees.rebuild((args, kwargs), lambda leaf: copies.get(id(leaf), leaf))
    given = {id(leaf) for leaf in trees.leaves((args, kwargs)) if isinstance(leaf, np.ndarray)}

    def returned(value: Any) -> Any:
        if id(value) in originals:
            originals[id(value)]._take(to_device(value, device))
            return originals[id(value)]
        return value if id(value) in given else _uploaded(value, device)

    result = function(*args, **kwargs)
    if result is None and id(args[0]) in originals:
        returned(args[0])
    return tuple(map(returned, result)) if type(result) is tuple else returned(result)


def _downloaded(array: Array) -> Any:
    values = np.asarray(array)
    return values[()] if array._is_scalar else values


def _uploaded(value: Any, device: Device) -> Any:
    """What no `Array` can hold stays as it is."""
    is_plain = isinstance(value, np.ndarray | np.generic) and not loses_meaning(type(value))
    if not is_plain or not dtypes.is_supported(value.dtype):
        return value
    array = to_device(value, device)
    array._is_scalar = isinstance(value, np.generic)
    return array
