"""What the functions of `np.linalg` have in common: their operands, and their calls of LAPACK."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from fusegl.ir.spec import Spec
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import hollow
from fusegl.trace.registry import HOST, implements
from fusegl.trace.tracer import Tracer

Definition = Callable[..., Any]

NO_EIGENVALUES, NO_SVD = "Eigenvalues did not converge", "SVD did not converge"


def implements_linalg(function: Callable[..., Any]) -> Callable[[Definition], Definition]:
    """If the matrices depend on no argument, NumPy makes the call once, while it is traced.

    So it does for an empty array, unless that is only one of the operands.
    """

    def register(definition: Definition) -> Definition:
        @wraps(definition)
        def unless_known(*args: Any, **kwargs: Any) -> Any:
            if args and type(args[0]) is Tracer and not args[0].size:
                args = hollow(args[0]), *args[1:]
            result = HOST.call(function, args, kwargs)
            return definition(*args, **kwargs) if result is NotImplemented else result

        implements(function)(unless_known)
        return definition

    return register


def square_sample(a: Any) -> np.ndarray:
    """A stand-in that NumPy refuses as it would `a`, or else answers at once."""
    is_square = a.ndim >= 2 and a.shape[-1] == a.shape[-2]
    return tiny(a) if is_square else hollow(a)


def lapack(
    name: str,
    args: Sequence[Any],
    options: dict[str, Any],
    results: Sequence[Spec],
    nanoseconds: float,
    failure: str = "",
    reason: str = "It has no shader.",
) -> list[Any]:
    """The results of a host call of this function."""
    function = f"numpy.linalg.{name}"
    return host_call(
        function, args, options, results, nanoseconds=nanoseconds, reason=reason, failure=failure
    )
