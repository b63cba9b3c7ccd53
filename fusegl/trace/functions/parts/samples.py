"""Small arrays and options, on which NumPy picks the dtypes of a call and raises its own errors."""

from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.trace.operands import operand, sample
from fusegl.trace.tracer import Tracer

UNSET: Any = np._NoValue


def tiny(value: Any, most: int = 1) -> Any:
    """Like `value`, but no longer than `most` along any axis. Python numbers stay weakly typed."""
    if value is None or value is UNSET or type(value) is bool:
        return value
    value = value if type(value) is Node else operand(value)
    if not hasattr(value, "shape") or (type(value) is Tracer and value._weak and value.dtype.kind != "b"):
        return sample(value)
    return np.ones([min(extent, most) for extent in value.shape], value.dtype)


def given(**options: Any) -> dict[str, Any]:
    """The options that were passed, as not every release of NumPy takes them all."""
    return {name: value for name, value in options.items() if value is not UNSET}
