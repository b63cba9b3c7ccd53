"""Operators that make constants, or change only a shape."""

from typing import Any

import numpy as np

from fusegl.onnx._registry import ints, operator


@operator("Constant")
def constant(
    *,
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Any:
    for given, dtype in (
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
    ):
        if given is not None:
            return np.array(given, dtype)
    return value


@operator("Reshape")
def reshape(data: Any, shape: Any, *, allowzero: int = 0) -> Any:
    return data.reshape(
        [data.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(ints(shape))]
    )
