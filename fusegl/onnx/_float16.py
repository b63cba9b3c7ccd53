"""Keeps float32 between float16 operators, as onnxruntime does. Many models overflow without it.

A result is rounded only where its bits are seen: as an output of the model, and by the operators below.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.dtypes import FLOAT16, FLOAT32
from fusegl.onnx._registry import traced
from fusegl.trace.tracer import Tracer

_LARGE = 4096  # elements in a constant that the device widens as it reads, so that there is no wide copy

# These take float16 itself, as it decides their result or its type.
_ROUNDING = {
    "BitCast",
    "DequantizeLinear",
    "EyeLike",
    "If",
    "IsInf",
    "Loop",
    "QuantizeLinear",
    "Range",
    "Scan",
    *("Optional", "SequenceConstruct", "SequenceInsert", "SequenceMap", "SplitToSequence"),
    *("Bernoulli", "RandomNormalLike", "RandomUniformLike"),
}
# These compute nothing, so a weight or a cache passes through them in half the memory.
_MOVING = {
    "CenterCropPad", "Compress", "Concat", "DepthToSpace", "Dropout", "Expand", "Flatten", "Gather",
    "GatherElements", "GatherND", "Identity", "Pad", "Reshape", "ReverseSequence", "Shape", "Size", "Slice",
    "SpaceToDepth", "Split", "Squeeze", "TensorScatter", "Tile", "Transpose", "Trilu", "Unsqueeze", "Where",
}  # fmt: skip
# For each output, the input whose type it has, where that isn't the first. None is for a type of its own.
_TYPED_LIKE: dict[str, tuple[int | None, ...]] = {
    "Attention": (0, 1, 2, 0),
    "BatchNormalization": (0, 3, 4),
    "LayerNormalization": (0, None, None),
    "LinearAttention": (0, 3, 3),
    "OneHot": (2,),
    "RMSNormalization": (1,),
    "Where": (1,),
}


class Unrounded(NamedTuple):
    """A float16 value, held as float32."""

    array: Any
    is_cast: bool = False  # straight from a Cast, so a Cast back is a request to round it


def rounded(value: Any) -> Any:
    """The array of any value, in its own dtype."""
    with np.errstate(all="ignore"):
        return value.array.astype(FLOAT16) if type(value) is Unrounded else value


def apply(op: str, function: Callable[..., Any], inputs: list[Any], attributes: dict[str, Any]) -> list[Any]:
    """An operator's results. Both they and the inputs may be `Unrounded`."""

    def results_of(*arrays: Any) -> list[Any]:
        results = function(*arrays, **attributes)
        return list(map(_as_value, results if type(results) is tuple else [results]))

    if op in ("Cast", "CastLike"):
        (result,) = results_of(*map(_to_cast, inputs))
        is_narrowing = result.dtype == FLOAT16 or any(map(_is_half, inputs[1:]))
        return [_narrowed(inputs[0]) if is_narrowing else result]
    halves = [each for each in inputs if _is_half(each)]
    unrounded = [each for each in halves if type(each) is Unrounded]
    if not halves or op in _ROUNDING or (op in _MOVING and not unrounded):
        return results_of(*map(rounded, inputs))
    is_cast = op in _MOVING and all(each.is_cast for each in unrounded)
    return [
        Unrounded(result, is_cast)
        if result.dtype == FLOAT32 and _gives_half(op, position, inputs)
        else result
        for position, result in enumerate(results_of(*map(_widened, inputs)))
    ]


def _as_value(result: Any) -> Any:
    if type(result) is list:
        return list(map(_as_value, result))
    return result if result is None or type(result) in (Tracer, Unrounded) else np.asarray(result)


def _is_half(value: Any) -> bool:
    return type(value) is Unrounded or (hasattr(value, "dtype") and value.dtype.type is np.float16)


def _gives_half(op: str, position: int, inputs: list[Any]) -> bool:
    source = _TYPED_LIKE[op][position] if op in _TYPED_LIKE else 0
    if source is None:
        return False
    is_given = source < len(inputs) and inputs[source] is not None
    return _is_half(inputs[source if is_given else 0])


def _widened(value: Any) -> Any:
    if type(value) is Unrounded:
        return value.array
    if not _is_half(value):
        return value
    return (traced(value) if value.size > _LARGE else value).astype(FLOAT32)


def _narrowed(value: Any) -> Any:
    if _is_half(value):
        return value
    # A constant is rounded now if it fits, so that it equals the same number in an input.
    if type(value) is np.ndarray and np.isfinite(narrow := value.astype(FLOAT16)).all():
        return narrow
    return Unrounded(value.astype(FLOAT32), is_cast=True)


def _to_cast(value: Any) -> Any:
    if type(value) is not Unrounded:
        return value
    return rounded(value) if value.is_cast else value.array
