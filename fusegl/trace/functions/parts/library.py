"""Records a call that has no shader as a step of the plan, which the host makes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.graph import Node
from fusegl.ir.snapshots import snapshot
from fusegl.ir.spec import Spec
from fusegl.library_call import LibraryCall, Operand
from fusegl.trace import floats, recording, tracer
from fusegl.trace.operands import as_node, operand
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer

_PLAIN = (type(None), int, float, complex, str, np.generic, np.dtype, type)


def host_call(
    function: str,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    results: Sequence[Spec],
    *,
    nanoseconds: float,
    reason: str,
    failure: str = "",
) -> list[Any]:
    """The arrays that the function of this full name returns. All have one dtype, or its complex one.

    It must neither change its arguments nor call back. If it may raise a `LinAlgError`, `failure` is the
    message.
    """
    arguments = _Arguments()
    named = tuple((name, arguments.plain(value)) for name, value in kwargs.items())
    call = LibraryCall(function, arguments.plain(tuple(args)), named, bool(failure))
    if not arguments.nodes:  # it is then made at once
        raise recording.unsupported(function)
    op = LibraryFunction.returning(results, call, (function, _key((call.args, named))), nanoseconds, reason)
    b = builder()
    packed = b.add(op, tuple(arguments.nodes), op.result.shape, op.result.dtype)
    if failure:
        has_failed = b.compare("equal", op.flag(b, packed), b.constant(1, packed.dtype))
        recording.require_none(has_failed, np.linalg.LinAlgError, failure)
    return [Tracer(node, scalar=True) for node in op.unpacked(b, packed)]


class _Arguments:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def plain(self, value: Any) -> Any:
        """With an `Operand` for each array that only the plan knows."""
        value = floats.pin(value)
        if type(value) in (tuple, list):
            return type(value)(map(self.plain, value))
        if type(value) is not Tracer and isinstance(value, _PLAIN):
            return value
        if callable(value):
            raise recording.unsupported("A callback")
        value = operand(value)
        known = tracer.known_value(value) if type(value) is Tracer else value
        if known is not None:
            return known[()] if tracer.is_scalar(value) else snapshot(known)
        if not value.size or tracer.is_scalar(value):
            raise recording.unsupported("A host call on a traced scalar or an empty array")
        node = as_node(value)
        is_complex = node.dtype.kind == "c"
        self.nodes.append(builder().as_pairs(node) if is_complex else node)
        return Operand(len(self.nodes) - 1, is_complex)


def _key(value: Any) -> Hashable:
    if type(value) in (tuple, list):
        return type(value), *map(_key, value)
    return id(value) if type(value) is np.ndarray else repr(value)  # equal arrays are one snapshot
