"""Prints what each stage of the compiler makes, for those who work on it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from fusegl.artifact import Artifact, ComputeProgram, HostStep, LoopStep, Program, Step
from fusegl.codegen.lower import Lowered
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa.text import statement_lines
from fusegl.compile import STAGES, observers
from fusegl.fusion.group import Region, Repeat
from fusegl.ir.graph import Graph
from fusegl.ir.text import graph_text


@contextmanager
def printing(*stages: str) -> Iterator[None]:
    """Prints these stages of whatever is compiled meanwhile; by default, all."""

    if unknown := set(stages).difference(STAGES):
        raise ValueError(f"{unknown.pop()!r} is none of the stages: {', '.join(STAGES)}")

    def show(stage: str, product: Any) -> None:
        if stage in stages or not stages:
            print(f"== {stage}\n{product_text(product)}")

    observers.append(show)
    try:
        yield
    finally:
        observers.remove(show)


def product_text(product: Graph | list[Region] | Schedule | Lowered | Program | Artifact) -> str:
    match product:
        case Graph():
            return graph_text(product)
        case Schedule():
            return _schedule(product)
        case Lowered():
            return "\n".join(statement_lines(product.body.root.statements))
        case Program():
            return product.shader.source.rstrip()
        case Artifact():
            return "\n".join(_artifact(product))
    return "\n".join(_regions(product))


def _regions(regions: list[Region]) -> Iterator[str]:
    for region in regions:
        if isinstance(region, Repeat):
            yield f"repeat, carrying {list(region.nexts)}"
            yield from _indented(_regions(region.body))
            continue
        yield f"kernel over {region.shape}"
        yield f"  reads {list(region.reads)}"
        yield f"  computes {list(region.nodes)}"
        yield from (f"  writes {node!r}, as {reason}" for node, reason in region.writes.items())


def _schedule(schedule: Schedule) -> str:
    """The fields that aren't at their defaults."""
    chosen = (each.name for each in fields(schedule) if getattr(schedule, each.name) != each.default)
    return "\n".join(f"{name} = {getattr(schedule, name)!r}" for name in chosen)


def _artifact(artifact: Artifact) -> Iterator[str]:
    for buffer, position in artifact.inputs.items():
        yield f"%{buffer} = array {position} of the call"
    for buffer in artifact.lists:
        yield f"%{buffer} = an array of the call's floats"
    for buffer, values in artifact.constants.items():
        yield f"%{buffer} = a constant of {values.nbytes} bytes"
    if artifact.checked_steps:
        yield from _steps(artifact.checked_steps)
        yield "read the status"
    yield from _steps(artifact.final_steps)
    yield f"return {_buffers(output.tensor.buffer for output in artifact.outputs)}"


def _steps(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, LoopStep):
            yield f"repeat, carrying {_buffers(carry.buffer for carry in step.carries)}"
            yield from (f"  %{each.buffer} = %{each.first}, and then %{each.next}" for each in step.carries)
            yield from _indented(_steps(step.body))
            yield from (f"%{final.buffer} = the last %{carry}" for final, carry in step.finals.items())
        elif isinstance(step, HostStep):
            reads = _buffers(each.buffer for each in step.reads)
            yield f"%{step.write.buffer} = {step.name}({reads}), on the host"
        else:
            yield f"{_buffers(tensor.buffer for tensor in step.writes)} = {step.name}({_buffers(step.reads)})"
            yield from _indented(_launches(step.program))
        if step.frees:
            yield f"free {_buffers(step.frees)}"


def _launches(program: Program) -> Iterator[str]:
    if not isinstance(program, ComputeProgram):
        yield "draw"
        return
    for dispatch in program.dispatches:
        uniforms = ", ".join(
            f"{name}={value}" for name, value in zip(program.launch, dispatch.launch, strict=True)
        )
        yield f"dispatch work_groups={dispatch.groups}, {uniforms}"


def _buffers(numbers: Iterable[int]) -> str:
    return ", ".join(f"%{number}" for number in numbers)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
