"""Checks a call's inputs against what the model declares."""

from typing import Any, NamedTuple

import numpy as np
import onnx

from fusegl.ir import dtypes
from fusegl.ir.spec import Shaped
from fusegl.onnx._registry import Unsupported, dtype_of


class Declared(NamedTuple):
    dtype: np.dtype | None
    shape: tuple[int | str, ...] | None  # a dynamic axis has its name, or "?"
    is_sequence: bool = False  # of such arrays
    is_optional: bool = False

    def __str__(self) -> str:
        array = f"{self.dtype or 'any'}[{'...' if self.shape is None else ','.join(map(str, self.shape))}]"
        return "a list of " * self.is_sequence + array + " or None" * self.is_optional


def declared(kind: onnx.TypeProto) -> Declared:
    if is_optional := kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    if is_sequence := kind.HasField("sequence_type"):
        kind = kind.sequence_type.elem_type
    if (name := kind.WhichOneof("value")) not in (None, "tensor_type"):
        raise Unsupported(f"a value of {name.replace('_', ' ')}")
    tensor = kind.tensor_type
    shape = tuple(
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param or "?"
        for each in tensor.shape.dim
    )
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return Declared(dtype, shape if tensor.HasField("shape") else None, is_sequence, is_optional)


def checked(given: dict[str, Any], inputs: dict[str, Declared], required: list[str]) -> dict[str, Any]:
    """As arrays, in the model's order. An input that is optional or has an initializer may be left out."""
    given = {name: None for name in required if inputs[name].is_optional} | given
    wanted = ", ".join(f"{name}: {inputs[name]}" for name in required) or "none"
    if unknown := [name for name in given if name not in inputs]:
        raise TypeError(f"the model has no input {unknown[0]!r}. Its inputs are {wanted}")
    if missing := [name for name in required if name not in given]:
        raise TypeError(
            f"the input {', '.join(map(repr, missing))} is missing. The model's inputs are {wanted}"
        )
    return {name: _value(name, given[name], inputs[name]) for name in inputs if name in given}


def _value(name: str, value: Any, wanted: Declared) -> Any:
    if value is None and wanted.is_optional:
        return None
    if not wanted.is_sequence:
        return _array(name, value, wanted)
    if not isinstance(value, list | tuple):
        raise TypeError(f"the input {name!r} must be {wanted}, and is a {type(value).__name__}")
    # ONNX's own tests declare the sequence's length where its arrays' shape belongs.
    return [_array(name, item, wanted._replace(shape=None)) for item in value]


def _array(name: str, value: Any, wanted: Declared) -> Any:
    if not isinstance(value, np.ndarray | Shaped):
        plain = np.asarray(value)
        is_weak = (
            wanted.dtype
            and not isinstance(value, np.generic)
            and np.can_cast(plain.dtype, wanted.dtype, "same_kind")
        )
        value = np.asarray(value, wanted.dtype) if is_weak else plain
    found = Declared(dtypes.native(value.dtype), value.shape)
    if wanted.dtype is not None and found.dtype != wanted.dtype:
        raise TypeError(f"the input {name!r} has the wrong dtype: it must be {wanted}, and is {found}")
    if wanted.shape is not None and len(wanted.shape) != len(value.shape):
        raise ValueError(f"the input {name!r} has the wrong rank: it must be {wanted}, and is {found}")
    if any(type(a) is int and a != b for a, b in zip(wanted.shape or (), value.shape, strict=False)):
        raise ValueError(f"the input {name!r} has the wrong shape: it must be {wanted}, and is {found}")
    return value
