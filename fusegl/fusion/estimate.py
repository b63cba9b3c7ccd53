"""Whether a plan's kernels would beat NumPy's ops. It counts, and reads no clock.

The times are in nanoseconds. llvmpipe's and NumPy's were measured on two cores of an AMD EPYC; a GPU's
are guesses.
"""

import math
from typing import NamedTuple

from fusegl.fusion.cost import cost, price
from fusegl.fusion.group import Group
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Carry, Cast, Change, DynamicIota, Gather, Loop, Reduce, Stack, View
from fusegl.limits import Limits

_UNKNOWN_TRIPS = 1000


class _Rates(NamedTuple):
    dispatch: float
    byte: float  # that a kernel writes, with the reads for it
    instruction: float
    lone_access: float  # a load or a store, where one invocation is all that runs
    lone_instruction: float


_SOFTWARE, _GPU = _Rates(45_000, 0.25, 0.012, 10, 0.4), _Rates(20_000, 0.01, 0.0005, 100, 2)
_NUMPY_SCALAR, _NUMPY_VIEW, _NUMPY_CALL = 60, 150, 600
_NUMPY_BYTE, _BLAS_BYTE = 0.07, 0.01  # of an op's result, and of a matmul's products
_LONE = 64  # elements that leave all but one core idle


def _runs(loop: Loop | None) -> int:
    return (loop.trips or _UNKNOWN_TRIPS) * _runs(loop.parent) if loop else 1


def _elements(node: Node) -> int:
    if isinstance(node.op, Contraction):
        return math.prod(node.op.extents(node.args))
    if isinstance(node.op, Reduce | Change):
        return node.args[-1].size
    return (
        0 if node.op.is_free or not node.args or node.ends_loop or isinstance(node.op, Carry) else node.size
    )


def operations(traced: Graph) -> int:
    """On single elements, in one call."""
    return sum(_elements(node) * _runs(node.loop) for node in traced.nodes)


def numpy_time(traced: Graph) -> float:
    return sum(_numpy_time(node) * _runs(node.loop) for node in traced.nodes)


def _numpy_time(node: Node) -> float:
    is_slot = isinstance(node.op, Gather) and all(isinstance(each.op, DynamicIota) for each in node.args[1:])
    if is_slot or isinstance(node.op, View):
        return _NUMPY_VIEW
    elements = _elements(node)
    if elements <= 1:
        return 0 if isinstance(node.op, Cast) else elements * _NUMPY_SCALAR
    nbytes = elements * node.dtype.itemsize
    if isinstance(node.op, Contraction):
        return _NUMPY_CALL + max(
            nbytes * _BLAS_BYTE, sum(each.nbytes for each in node.args) * _NUMPY_BYTE / 2
        )
    weight = 10 if isinstance(node.op, Composite) else 1 + cost(node) / 16
    return _NUMPY_CALL + nbytes * _NUMPY_BYTE * weight


def device_time(groups: list[Group], limits: Limits) -> float:
    rates = _SOFTWARE if limits.software else _GPU
    return sum(
        _runs(group.within) * (rates.dispatch + _kernel_time(group, rates, limits)) for group in groups
    )


def _kernel_time(group: Group, rates: _Rates, limits: Limits) -> float:
    is_lone, outside = math.prod(group.shape) <= _LONE, _runs(group.within)
    total = 0.0
    for node, points in group.nodes.items():
        loop = node.op.loop if isinstance(node.op, Stack) else node.loop
        evaluations = sum(map(group.evaluations, points)) * max(1, _runs(loop) // outside)
        steps = evaluations * (node.args[0].shape[-1] if isinstance(node.op, Reduce) else 1)
        is_access = isinstance(node.op, Gather | Stack) or (isinstance(node.op, Change) and group.serial)
        if is_lone:
            total += steps * (
                rates.lone_access if is_access else price(node, limits) * rates.lone_instruction
            )
        else:
            total += steps * price(node, limits) * rates.instruction
        if node in group.writes and not is_lone:
            total += evaluations * node.dtype.itemsize * rates.byte
    return total
