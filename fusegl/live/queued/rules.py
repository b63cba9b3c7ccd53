"""What a NumPy call will do, found out by tracing it alone."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fusegl.fusion.estimate import HEAVY
from fusegl.ir.composites import Composite
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.primitives import Input
from fusegl.ir.shape import Shape
from fusegl.live.queued import memory
from fusegl.live.queued.operands import Signature, arrays_in, filled
from fusegl.live.warning_filter import filtered
from fusegl.live.whole import namespace
from fusegl.trace import floats, recording, tracer, trees
from fusegl.trace.floats import HostNumber
from fusegl.trace.layout import Layout
from fusegl.trace.recording import Recording, builder
from fusegl.trace.tape import Slot
from fusegl.trace.tracer import Tracer

# They warn of what they find in the data, which a shader can't.
_WARNING = {
    *(np.nanmean, np.nanvar, np.nanstd, np.nanmin, np.nanmax, np.nanmedian, np.nanquantile, np.nanpercentile),
    *(np.corrcoef, np.average),
}


class Method(NamedTuple):
    """An array's method, as a function that takes a stand-in too."""

    name: str

    def __call__(self, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, self.name)(*args, **kwargs)


class Effect(Enum):
    UNKNOWN = auto()  # it can't be traced, and may read or write any of its arrays
    NONE = auto()  # it touches no values, as a view or `np.shape` doesn't
    ARRAY = auto()  # it gives a new one
    SCALAR = auto()
    WRITE = auto()  # it gives one of its arrays, or None


@dataclass(frozen=True)
class Rule:
    effect: Effect
    shape: Shape = ()
    dtype: np.dtype | None = None
    strides: tuple[int, ...] | None = None  # of a new array that isn't in C order
    written: int | None = None  # positions among its arrays
    returned: int | None = None
    size: int = 0  # of its largest value
    may_raise: bool = False
    is_composite: bool = False  # a matmul or a sort, say
    nanoseconds: float = 0  # that a filter, a transform or the like takes undecorated, where a plan may gain

    @property
    def is_heavy(self) -> bool:
        """Whether it may repay a plan all by itself."""
        return self.nanoseconds >= HEAVY


_UNKNOWN = Rule(Effect.UNKNOWN)


def traced_call(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if namespace.is_callable(function):
        function = namespace.callee(function)
    return function(*args, **kwargs)


def traced_number(kind: type, number: HostNumber) -> HostNumber:
    return number if kind is float else floats.compute(kind, number)


def layout_of(part: Signature, offset: int) -> Layout:
    """From an array's signature, and its offset in bytes."""
    _, shape, strides, dtype = part
    return Layout(shape, tuple(stride // dtype.itemsize for stride in strides), offset // dtype.itemsize)


@lru_cache(maxsize=4096)
def rule_for(function: Any, signature: Signature, float_count: int) -> Rule:
    parts = arrays_in(signature)
    if function in _WARNING or any(stride % part[3].itemsize for part in parts for stride in part[2]):
        return _UNKNOWN
    current = Recording([1.0] * float_count, None)
    try:
        with recording.recorded(current), np.errstate(all="ignore"), filtered("error"):
            rule = _traced_rule(function, signature, current)
    except Exception:  # NumPy will raise it or warn of it at the user's line, if it is NumPy's
        rule = _UNKNOWN
    # A refusal's traceback is in a cycle with it, and would keep the callers' arrays alive.
    is_refused, current.refusal = bool(current.refusal), None
    return _UNKNOWN if is_refused or current.doubt or current.tape.pinned else rule


def _traced_rule(function: Any, signature: Signature, current: Recording) -> Rule:
    arrays: list[Tracer] = []
    slots = iter(range(len(current.tape.values)))

    def array(part: Signature) -> Tracer:
        layout = layout_of(part, 0)
        before, length = memory.span(layout.shape, layout.strides)
        base = Tracer(builder().add(Input(len(arrays)), (), (length,), part[3]))
        arrays.append(tracer.view(base, Layout(layout.shape, layout.strides, before)))
        return arrays[-1]

    args, kwargs = filled(signature, array, lambda kind: traced_number(kind, HostNumber(Slot(next(slots)))))
    before = [each._storage.node for each in arrays]
    result = traced_call(function, args, kwargs)
    written = [i for i, each in enumerate(arrays) if each._storage.node is not before[i]]
    nodes = current.graph.nodes
    is_the_hosts = any(isinstance(node.op, LibraryFunction) for node in nodes)
    traits: dict[str, Any] = {
        "may_raise": bool(current.graph.checks),
        "is_composite": any(isinstance(node.op, Composite) for node in nodes),
        "nanoseconds": 0 if is_the_hosts else sum(current.graph.call_times.values()),
        "size": max(each.size for each in (*arrays, result) if type(each) is Tracer),
    }
    if written:
        return _write_rule(arrays, written, result, traits, has_floats=bool(current.tape.values))
    leaves = trees.leaves(result)
    if not current.graph.checks and all(_reads_nothing(leaf, arrays) for leaf in leaves):
        return Rule(Effect.NONE)
    if type(result) is not Tracer or not result.size or result._weak or not result.dtype.isnative:
        return _UNKNOWN
    if tracer.is_scalar(result):
        return Rule(Effect.SCALAR, (), result.dtype, **traits)
    may_be_view = any(
        result._storage is each._storage or result._storage.may_be(each._storage) for each in arrays
    )
    has_unchecked_float = current.tape.values and result.dtype.kind in "iu"  # as in `np.full_like(a, nan)`
    if may_be_view or has_unchecked_float or not result._writable:
        return _UNKNOWN
    if tracer.is_laid_out(result) and tracer.layout(result).is_contiguous:
        return Rule(Effect.ARRAY, result.shape, result.dtype, **traits)
    return Rule(Effect.ARRAY, result.shape, result.dtype, _strides(function, signature), **traits)


def _write_rule(
    arrays: list[Tracer], written: list[int], result: Any, traits: dict[str, Any], has_floats: bool
) -> Rule:
    target = arrays[written[0]]
    layout = tracer.layout(target)
    if len(written) > 1 or memory.may_overlap_itself(layout.shape, layout.strides):
        return _UNKNOWN
    if (has_floats and target.dtype.kind in "iu") or (result is not None and result is not target):
        return _UNKNOWN
    return Rule(Effect.WRITE, written=written[0], returned=None if result is None else written[0], **traits)


def _reads_nothing(leaf: Any, arrays: list[Tracer]) -> bool:
    if type(leaf) is not Tracer:
        return not isinstance(leaf, np.ndarray | np.generic | float)
    is_view = any(leaf._storage is each._storage for each in arrays) and not tracer.is_scalar(leaf)
    return is_view and not tracer.layout(leaf).shifts


def _strides(function: Any, signature: Signature) -> tuple[int, ...]:
    """Only NumPy can tell how it lays out this result, so it gets zeros to work on."""

    def zeros(part: Signature) -> np.ndarray:
        layout, dtype = layout_of(part, 0), part[3]
        before, length = memory.span(layout.shape, layout.strides)
        return np.ndarray(layout.shape, dtype, np.zeros(length, dtype), before * dtype.itemsize, part[2])

    args, kwargs = filled(signature, zeros, lambda kind: kind(1))
    with recording.recorded(None):
        result = function(*args, **kwargs)
    if not memory.in_memory_order(result).flags.c_contiguous:
        raise ValueError("its result has gaps")
    return result.strides
