"""Running sums and products."""

from typing import Any

import numpy as np

from fusegl.trace.functions.differences import slab
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import as_node, deliver_exactly, flat, traced
from fusegl.trace.registry import implements


def _running(function: Any, standard: Any, ufunc: np.ufunc) -> None:
    @implements(function, method=function.__name__)
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        a = traced(a)
        function(tiny(a), axis, dtype)
        return ufunc.accumulate(flat(a) if axis is None or not a.ndim else a, axis or 0, dtype, out)

    @implements(standard)
    def with_initial(
        x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Any:
        standard(tiny(x), axis=axis, dtype=dtype)
        if not include_initial:
            return running(x, axis, dtype, out)
        result = running(x, axis, out.dtype if dtype is None and out is not None else dtype)
        first = slab(result.dtype.type(ufunc.identity), result, axis or 0)
        return deliver_exactly(as_node(np.concatenate([first, result], axis or 0)), out)


_running(np.cumsum, np.cumulative_sum, np.add)
_running(np.cumprod, np.cumulative_prod, np.multiply)
