"""The cost model, which decides what NumPy does: one op of a plan, a stretch of a live call, or a whole call.

It counts, and reads no clock, so that a program gives the same bits on every run. The times are in
nanoseconds. llvmpipe's and NumPy's were measured on two cores of an AMD EPYC; a GPU's are guesses.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fusegl.fusion.cost import price
from fusegl.fusion.group import Group
from fusegl.fusion.numpy_times import elements, numpy_time, routine_time, runs
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.fourier import Fourier
from fusegl.ir.composites.fourier.bluestein import is_smooth, padded_length
from fusegl.ir.composites.fourier.stockham import radices
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import (
    Change,
    Combine,
    DynamicIota,
    Gather,
    HostCall,
    Input,
    Join,
    Reduce,
    Scatter,
    Stack,
)
from fusegl.limits import Limits

LARGE = 1 << 15  # elements from which a live call queues an op
VERY_LARGE = 1 << 18  # the same once that has kept leading to no shaders
HEAVY = 400_000  # nanoseconds from which one call, such as a filter, may repay a plan by itself
_LEAST_SAVING = 1 << 17  # elements of temporary arrays that a stretch has to spare NumPy
_MARGIN = 1.25  # by which shaders have to win, as the estimates err, and compiling isn't free
_CALL, _ARRAY, _HOST_CALL = 40_000, 8000, 25_000
_AFTER_BLAS = 1.6  # its idle threads spin for a while, on the cores that llvmpipe needs
_LONE = 64  # elements that leave all but one core idle


class _Rates(NamedTuple):
    dispatch: float
    transfer: float  # for each byte of the arguments and results
    read: float  # for each byte
    write: float
    instruction: float
    gather: float  # for each element
    scatter: float
    atomic: float
    lone_access: float  # a load or a store, where one invocation is all that runs
    lone_instruction: float


_SOFTWARE = _Rates(50_000, 0, 0.075, 0.11, 0.012, 0.8, 2, 10, 10, 0.4)
_SOFTWARE_FRAGMENTS = _Rates(80_000, 0.2, 0.2, 0.25, 0.025, 2.5, 100, 100, 10, 0.4)
_GPU = _Rates(20_000, 0.1, 0.005, 0.005, 0.0005, 0.1, 0.1, 0.5, 100, 2)


def operations(traced: Graph) -> int:
    """On single elements, in one call."""
    return sum(elements(node) * runs(node.loop) for node in traced.nodes)


def host_call_reason(node: Node, stored: Sequence[Node]) -> str:
    """Why NumPy is to compute a node on a software renderer; empty if it isn't.

    Kernels have to store those operands for it, which they would otherwise compute on the way.
    """
    rates = _SOFTWARE
    storing = sum(rates.dispatch + each.nbytes * rates.write for each in stored)
    on_host = _HOST_CALL + routine_time(node) + storing + node.nbytes * rates.read
    if isinstance(node.op, Change):  # a shader would change it in place
        on_host += node.nbytes * rates.write
    in_shaders = _expanded_time(node, rates)
    return _compared("it", on_host, "shaders", in_shaders) if on_host < in_shaders else ""


def _expanded_time(node: Node, rates: _Rates) -> float:
    """Apart from one dispatch, which the work around it would need in any case."""
    source = node.args[-1 if isinstance(node.op, ScatterReduce) else 0]
    if isinstance(node.op, Contraction):
        # A tile of up to 8 by 8 results shares its factors.
        products, size = elements(node), node.dtype.itemsize
        fetched = sum(max(each.size, products / 8) for each in node.args) * size
        return max(products * rates.instruction * size, fetched * rates.read * 0.5)
    if isinstance(node.op, Fourier):
        return _transform_time(node.op, source.nbytes, rates)
    if isinstance(node.op, Reduce):
        return source.nbytes * rates.read
    if isinstance(node.op, ScatterReduce):
        return 2 * rates.dispatch + source.size * 2 * rates.atomic
    steps = math.log2(source.shape[-1])  # of a sort or a selection
    words = max(1, source.dtype.itemsize // 4) + (node.dtype != source.dtype)  # a position is one more
    return steps * (rates.dispatch + source.size * words * rates.gather * 1.5)


def _transform_time(op: Fourier, nbytes: int, rates: _Rates) -> float:
    """A stage takes about as long as two copies, whatever its radix."""
    lengths, stage = list(op.lengths), 2 * nbytes * (rates.read + rates.write)
    if op.is_real and lengths[-1] % 2 == 0:
        lengths[-1] //= 2
    total = stage if op.function == "rfftn" else 0.0  # which untangles the spectrum
    for length in lengths:
        if is_smooth(length):
            total += len(radices(length)) * (rates.dispatch + stage)
        else:
            padded = padded_length(length)
            total += 2 * len(radices(padded)) * (rates.dispatch + stage * padded / length)
    return total


def stretch_may_pay(computed: int, kept: int) -> bool:
    """Before it is traced, from its elements. Each that is kept costs a copy, besides its store."""
    return computed - 2 * kept >= _LEAST_SAVING


def too_small_reason(traced: Graph, limits: Limits) -> str:
    """Why NumPy is to make a call that no plan could make faster, so that none need be compiled."""
    least = _MARGIN * (_CALL + (2 + _chained_products(traced)) * _rates(limits).dispatch)
    on_host = numpy_time(traced)
    if on_host >= least:
        return ""
    return f"It is too little work to repay a dispatch: NumPy should take {_duration(on_host)}."


def _chained_products(traced: Graph) -> int:
    """The most matrix products, outside loops, of which each needs the one before."""
    counts: dict[Node, int] = {}
    for node in traced.nodes:
        is_product = isinstance(node.op, Contraction) and not node.loop
        counts[node] = is_product + max([counts[arg] for arg in node.args], default=0)
    return max(counts.values(), default=0)


def plain_call_reason(traced: Graph, groups: list[Group], limits: Limits, share: float = 1) -> str:
    """Why NumPy is to make a call on host arrays by itself; empty if these kernels are to.

    They do that `share` of their elements.
    """
    rates, on_host = _rates(limits), numpy_time(traced)
    arrays = [*(node for node in traced.nodes if isinstance(node.op, Input)), *traced.outputs]
    handed, in_shaders = 0.0, _CALL + sum(_ARRAY + node.nbytes * rates.transfer for node in arrays)
    has_blas = any(group.on_host and group.ops == ["matmul"] for group in groups)
    for group in groups:
        work = share * sum(node_times(group, limits).values())
        if group.on_host:
            handed += runs(group.within) * (_HOST_CALL + work)
        else:
            in_shaders += runs(group.within) * (rates.dispatch + work) * (_AFTER_BLAS if has_blas else 1)
    if handed + in_shaders * _MARGIN < on_host:
        return ""
    verdict = "Shaders have too little to gain" if handed + in_shaders < on_host else "A plan is no faster"
    return f"{verdict}. {_compared('the whole call', on_host, 'a plan', handed + in_shaders)}"


def _compared(what: str, on_host: float, rival: str, otherwise: float) -> str:
    return f"NumPy should do {what} in {_duration(on_host)}, and {rival} in {_duration(otherwise)}."


def _duration(nanoseconds: float) -> str:
    if nanoseconds < 1e6:
        return f"about {math.ceil(nanoseconds / 1e3)} us"
    return f"about {nanoseconds / 1e6:,.1f} ms"


def _rates(limits: Limits) -> _Rates:
    if not limits.software:
        return _GPU
    return _SOFTWARE_FRAGMENTS if limits.fragment else _SOFTWARE


def node_times(group: Group, limits: Limits) -> dict[Node, float]:
    """In one run of a kernel. A load counts for the first node that uses it."""
    rates, is_lone = _rates(limits), group.size <= _LONE
    times, unread = {}, dict(group.reads)
    for node, points in group.nodes.items():
        if isinstance(node.op, HostCall):
            return {node: node.op.nanoseconds}
        loop = node.op.loop if isinstance(node.op, Stack) else node.loop
        evaluations = sum(map(group.evaluations, points)) * max(1, runs(loop) // runs(group.within))
        steps = evaluations * (node.args[0].shape[-1] if isinstance(node.op, Reduce) else 1)
        if is_lone:
            is_access = isinstance(node.op, Gather | Stack) or (isinstance(node.op, Change) and group.serial)
            each = rates.lone_access if is_access else price(node, limits) * rates.lone_instruction
            times[node] = steps * each
            continue
        times[node] = steps * (price(node, limits) * rates.instruction + _access_time(node, rates))
        if node in group.writes:
            planes = len(node.args) if isinstance(node.op, Join) else 1
            times[node] += evaluations * planes * node.dtype.itemsize * rates.write
        for arg in node.args:
            if arg in unread:
                fetched = min(arg.size, sum(map(group.evaluations, unread.pop(arg))))
                times[node] += fetched * arg.dtype.itemsize * rates.read
    return times


def _access_time(node: Node, rates: _Rates) -> float:
    """For one element at a position that depends on the data."""
    if not isinstance(node.op, Gather | Scatter) or isinstance(node.args[1].op, DynamicIota):
        return 0
    if isinstance(node.op, Gather):
        return rates.gather
    return rates.scatter if node.op.combine is Combine.SET else rates.atomic
