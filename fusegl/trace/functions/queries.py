"""The functions that only look at shapes and dtypes."""

from typing import Any

import numpy as np

from fusegl.trace import trees
from fusegl.trace.operands import hollow
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def _hollow(value: Any) -> Any:
    return hollow(value) if type(value) is Tracer else value


def _by_shape_and_dtype(function: Any) -> None:
    @implements(function)
    def answer(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = trees.rebuild((args, kwargs), _hollow)
        return function(*args, **kwargs)


for _function in (np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj):
    _by_shape_and_dtype(_function)
