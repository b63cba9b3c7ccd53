"""Puts the kernels and the host's loops together as an `Artifact`."""

import numpy as np

from fusegl import artifact
from fusegl.artifact import (
    Artifact,
    Base,
    ComputeProgram,
    HostStep,
    KernelStep,
    LoopStep,
    Output,
    Program,
    Step,
    Tensor,
)
from fusegl.codegen.compilation import Kernel
from fusegl.codegen.lifetimes import Lifetime, lifetimes
from fusegl.fusion.group import Group, Region, Repeat
from fusegl.fusion.order import groups_in
from fusegl.fusion.underflow import Test, Watches
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import (
    CallArray,
    CallNumber,
    Carry,
    Check,
    Constant,
    Full,
    HostCall,
    Input,
    Parameter,
    Primitive,
    depth,
)


def assemble(
    graph: Graph,
    regions: list[Region],
    kernels: list[Kernel],
    results: list[Node],
    *,
    watches: Watches,
    tracked: frozenset[str],
) -> Artifact:
    """`results` are the outputs as they were traced, where the graph may have pairs of reals."""
    programs = {kernel._group: kernel._program for kernel in kernels if kernel._program}
    names = {kernel._group: kernel.name for kernel in kernels}
    checked = _checked_count(regions, programs)
    spans = lifetimes(graph, regions, checked)
    checks: list[artifact.Check] = []

    def step(region: Region) -> Step:
        if isinstance(region, Repeat):
            return _loop_step(region, spans[region], tuple(map(step, region.body)))
        if region.on_host:
            return _host_step(names[region], region, spans[region], watches)
        first = len(checks)
        checks.extend(_check(node) for node in region.writes if isinstance(node.op, Check))
        return _kernel_step(names[region], region, programs[region], spans[region], range(first, len(checks)))

    steps = tuple(map(step, regions))
    given = _given(regions)
    pairs = zip(graph.outputs, results, strict=True)
    tensors = [Tensor(node.id, result.shape, result.dtype) for node, result in pairs]
    return Artifact(
        inputs={node.id: node.op.position for node in given if isinstance(node.op, Input)},
        lists={node.id: node.op.position for node in given if isinstance(node.op, CallArray)},
        constants={node.id: _values(node) for node in given if isinstance(node.op, Constant | Full)},
        checked_steps=steps[:checked],
        final_steps=steps[checked:],
        outputs=tuple(Output(tensor, graph.overwrites.get(i)) for i, tensor in enumerate(tensors)),
        checks=tuple(checks),
        tracked=tracked,
    )


def _checked_count(regions: list[Region], programs: dict[Group, Program]) -> int:
    """How many regions run before the status is read."""

    def may_fail(group: Group) -> bool:
        if group.on_host:
            return group.first_write.op_as(HostCall).is_library_call
        return programs[group].has_status

    for count in range(len(regions), 0, -1):
        if any(map(may_fail, groups_in([regions[count - 1]]))):
            return count
    return 0


def _given(regions: list[Region]) -> list[Node]:
    """The buffers that no kernel fills."""
    written = {node for group in groups_in(regions) for node in group.writes}
    used = dict.fromkeys(node for region in regions for node in region.inputs)
    return [node for node in used if not node.args and node not in written]


def _values(node: Node) -> np.ndarray:
    if isinstance(node.op, Constant):
        return node.op.values
    return np.broadcast_to(node.op_as(Full).value, node.shape)


def _tensor(node: Node) -> Tensor:
    return Tensor(node.id, node.shape, node.dtype)


def _number(op: Primitive) -> int | bytes:
    if isinstance(op, Parameter | Full):
        return op.value.tobytes()
    assert isinstance(op, CallNumber)
    return op.position


def _check(node: Node) -> artifact.Check:
    check = node.op_as(Check)
    return artifact.Check(node.id, check.error, f"{check.message}\n  at {node.line}")


def _kernel_step(name: str, group: Group, program: Program, lifetime: Lifetime, checks: range) -> KernelStep:
    # A compute shader reports its checks in the status.
    writes = group.outputs if isinstance(program, ComputeProgram) else list(group.writes)
    bases = {
        node.id: Base(base.id, base.nbytes, node in lifetime.takes_over, is_carry=isinstance(base.op, Carry))
        for node, base in group.bases.items()
    }
    return KernelStep(
        name=name,
        program=program,
        reads=tuple(node.id for node in group.reads),
        writes=tuple(map(_tensor, writes)),
        allocates=tuple(_tensor(node) for node in writes if node in group.allocated),
        bases=bases,
        numbers=tuple(_number(node.op) for node in group.numbers),
        checks=checks,
        depth=depth(group.within),
        frees=tuple(node.id for node in lifetime.frees),
    )


def _host_step(name: str, group: Group, lifetime: Lifetime, watches: Watches) -> HostStep:
    (node,) = group.writes
    call, frees = node.op_as(HostCall), tuple(each.id for each in lifetime.frees)
    reads = tuple(map(_tensor, node.args))
    factors = tuple(position for position, _ in watches.operands.get(node, ()))
    is_link = (Test.SMALL_SUM, "met_gain") in watches.values.get(node, ())
    return HostStep(name, call.routine, reads, _tensor(node), call.layouts, frees, factors, is_link)


def _loop_step(repeat: Repeat, lifetime: Lifetime, body: tuple[Step, ...]) -> LoopStep:
    trips: int | Tensor | None = repeat.loop.trips
    condition = None
    if repeat.control in repeat.nexts:
        condition = _tensor(repeat.control)
    elif repeat.control:
        trips = _tensor(repeat.control)
    nexts = dict.fromkeys(repeat.nexts.values())
    lasting = {*repeat.invariants, *repeat.writes}
    return LoopStep(
        depth=depth(repeat.loop),
        trips=trips,
        condition=condition,
        carries=tuple(
            artifact.Carry(carry.id, carry.args[0].id, value.id) for carry, value in repeat.nexts.items()
        ),
        stacks=tuple(map(_tensor, repeat.stacks)),
        finals={_tensor(final): carry.id for final, carry in repeat.finals.items()},
        body=body,
        frees_first=tuple(node.id for node in lifetime.frees if node not in lasting),
        frees_each_iteration=tuple(
            node.id for node in nexts if node.loop is repeat.loop and node not in repeat.nexts
        ),
        frees=tuple(node.id for node in lifetime.frees if node in lasting),
    )
