"""The compiler, top to bottom: from a traced graph and a device's `Limits` to an `Artifact`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from fusegl import progress
from fusegl.artifact import Artifact, Program
from fusegl.codegen import bounds, names, steps
from fusegl.codegen.arithmetic import Arithmetic, flushed_dtypes
from fusegl.codegen.compilation import Compilation, kernel_graph, kernels_of
from fusegl.codegen.lower import Lowered
from fusegl.codegen.printing import compute, fragment
from fusegl.codegen.scheduling import schedule
from fusegl.codegen.serial import SerialLowered
from fusegl.codegen.sharing import by_structure
from fusegl.fusion.fuse import fuse
from fusegl.fusion.group import Group, Region
from fusegl.fusion.order import groups_in
from fusegl.fusion.underflow import Watching
from fusegl.ir.graph import Graph
from fusegl.limits import SLACK, TEXEL, Limits
from fusegl.passes.blocks import in_blocks
from fusegl.passes.chunks import in_chunks
from fusegl.passes.complex.lowering import in_reals
from fusegl.passes.expand import expand
from fusegl.passes.host_calls import with_host_calls
from fusegl.passes.joins import with_joins
from fusegl.passes.last_stages import in_last_stages
from fusegl.passes.lookups import with_lookups
from fusegl.passes.planes import in_planes
from fusegl.passes.rasterize import rasterized
from fusegl.passes.recurrences import as_scans
from fusegl.passes.reshapes import without_reshapes
from fusegl.passes.simplify import simplify
from fusegl.passes.time_tiles import in_time_tiles
from fusegl.passes.twins import with_twin

T = TypeVar("T")
_ALARMS_ALONE = Watching()

STAGES = (
    "trace",
    "complex",
    "recurrences",
    "simplify",
    "reshapes",
    "lookups",
    "planes",
    "twin",
    "host",
    "expand",
    "last stages",
    "chunks",
    "rasterize",
    "blocks",
    "time tiles",
    "joins",
    "fuse",
    "schedule",
    "lower",
    "print",
    "assemble",
)
# Each is shown what every stage has made, by the stage's name: to print it, or to verify it.
observers: list[Callable[[str, Any], None]] = []


def optimize(traced: Graph, fused: bool = True) -> Graph:
    """What is left for shaders to compute, on any device."""
    _made("trace", traced)
    graph = _changed("complex", traced, in_reals(traced))
    graph = _changed("recurrences", graph, as_scans(graph))
    graph = _made("simplify", simplify(graph))
    if fused:
        graph = _simplified("reshapes", graph, without_reshapes(graph))
        graph = _simplified("lookups", graph, with_lookups(graph))
        graph = _simplified("planes", graph, in_planes(graph))
    return graph


def twinned(graph: Graph, limits: Limits, *, doubles: bool) -> Graph:
    """With a check that its underflows don't grow. `graph` comes from `optimize`."""
    return _simplified("twin", graph, with_twin(graph, flushed_dtypes(limits, doubles), doubles=doubles))


class Fused(NamedTuple):
    """A graph for one device, with its kernels. They have no code yet."""

    graph: Graph
    regions: list[Region]
    limits: Limits


@progress.shown()
def into_kernels(graph: Graph, limits: Limits, *, fused: bool = True, host_calls: bool = False) -> Fused:
    """`graph` comes from `optimize`."""
    if host_calls:
        graph = _changed("host", graph, with_host_calls(graph, limits))
    graph = _simplified("expand", graph, expand(graph, limits))
    if fused:
        graph = _simplified("last stages", graph, in_last_stages(graph, limits))
        graph = _simplified("chunks", graph, in_chunks(graph, limits))
    if limits.fragment:
        graph = _simplified("rasterize", graph, rasterized(graph, limits))
    elif fused:
        graph = _simplified("blocks", graph, in_blocks(graph, limits))
    if fused:
        graph = _simplified("time tiles", graph, in_time_tiles(graph, limits))
        graph = _simplified("joins", graph, with_joins(graph, limits))
    bounds.require_32_bit_indices(graph)
    regions = fuse(graph, limits, enabled=fused)
    if _needs_textures(regions, limits):
        limits = replace(limits, texture_reads=True)
        regions = fuse(graph, limits, enabled=fused)
    return Fused(graph, _made("fuse", regions), limits)


@progress.shown()
def compile_kernels(
    name: str, traced: Graph, fused: Fused, *, doubles: bool = True, watching: Watching = _ALARMS_ALONE
) -> Compilation:
    graph, regions, limits = fused
    groups = list(groups_in(regions))
    arithmetic = Arithmetic(graph, limits, doubles=doubles, watching=watching)
    kernels = kernels_of(groups, _generate(graph, groups, limits, arithmetic))
    artifact = _made(
        "assemble",
        steps.assemble(
            graph,
            regions,
            kernels,
            traced.outputs,
            watches=arithmetic.watches,
            tracked=watching.tracked,
        ),
    )
    return Compilation(traced, kernel_graph(kernels), kernels, name, graph, regions, artifact)


def compile_alone(graph: Graph, limits: Limits) -> Artifact:
    """For a small graph of fusegl's own making, which needs no optimizing and no report."""
    artifact = compile_kernels(
        "", graph, into_kernels(graph, limits), watching=Watching(alarms=False)
    )._artifact
    assert artifact
    return artifact


def _generate(
    graph: Graph, groups: list[Group], limits: Limits, arithmetic: Arithmetic
) -> dict[Group, Program]:
    printer = fragment if limits.fragment else compute
    variables = names.variables(graph)
    distinct = by_structure([group for group in groups if not group.on_host], arithmetic.watches)
    programs: dict[Group, Program] = {}
    for number, alike in enumerate(distinct, start=1):
        progress.stage("writing kernel %d of %d", number, len(distinct))
        group = alike[0]
        bounds.require_small_arrays(group, limits)
        chosen = _made("schedule", schedule(group, limits))
        lower = SerialLowered if group.serial else Lowered
        lowered = _made("lower", lower(group, chosen, limits, arithmetic, names.shared(alike, variables)))
        bounds.require_short_loops(group, lowered, limits)
        programs |= dict.fromkeys(alike, _made("print", printer.program(group, lowered, chosen, limits)))
    return programs


def _made(stage: str, product: T) -> T:
    for observer in observers:
        observer(stage, product)
    return product


def _changed(stage: str, old: Graph, new: Graph) -> Graph:
    """A pass that has nothing to do returns the old graph itself."""
    return old if new is old else _made(stage, new)


def _simplified(stage: str, old: Graph, new: Graph) -> Graph:
    if new is old:
        return old
    _made(stage, new)
    return _made("simplify", simplify(new))


def _needs_textures(regions: list[Region], limits: Limits) -> bool:
    """Buffer textures reach further than a storage block."""
    largest = max((node.nbytes for group in groups_in(regions) for node in group.reads), default=0)
    return not limits.texture_reads and limits.block_bytes < largest + SLACK <= limits.texels * TEXEL
