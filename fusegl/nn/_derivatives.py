"""Changes how a layer is differentiated. Outside a derivative, each of these gives its first argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms import calls


def differentiated_as(value: Any, surrogate: Callable[[], Any]) -> Any:
    """`value` with the derivatives of `surrogate()`, whose own values are never used for it."""
    return calls.differentiated_as(value, surrogate) if type(value) is Tracer else value


def held_constant(shift: Any) -> Any:
    """For a value that only keeps others in range, so that its derivative would cancel."""
    return differentiated_as(shift, lambda: np.zeros((), shift.dtype))


def flat_at_bounds(clipped: Any, x: Any, top: float) -> Any:
    """For `x` clipped to [0, top]. At a bound the slope is 0, as in `jax.nn`, where `np.clip` has a half."""
    return differentiated_as(clipped, lambda: np.where((clipped > 0) & (clipped < top), x, 0))
