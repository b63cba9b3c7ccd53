"""Prints a lowered kernel as a compute shader.

Its interface, which the runtime fills in:

- storage block 0 holds the status words; then come the writes, and then the reads unless they are
  buffer textures, which take the texture units from 0 on, and last a loop's saved carries.
  Reads that have to share a block follow the others;
- the uniform `launch` holds the integers named in `Program.launch`, which `dispatch.py` works out;
- the uniform `numbers` holds the Python floats, two words each.
"""

from typing import NamedTuple

from fusegl.artifact import LAUNCH_LOCATION, NO_FAILURE, NUMBERS_LOCATION, PRESENT, STATUS, ComputeProgram
from fusegl.codegen.dispatch import dispatches, saved_bytes
from fusegl.codegen.iteration import PAUSED, SAVED
from fusegl.codegen.lower import NUMBERS, Lowered
from fusegl.codegen.printing import user
from fusegl.codegen.printing.printer import Printer
from fusegl.codegen.printing.shader import assemble, title, version
from fusegl.codegen.results import FAILURE
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.tiles import MEMBER, TILE, length_name
from fusegl.fusion.group import Group
from fusegl.ir.primitives import Reduce
from fusegl.ir.shape import Bounded
from fusegl.limits import Limits


def program(group: Group, lowered: Lowered, schedule: Schedule, limits: Limits) -> ComputeProgram:
    printed = assemble(lowered, _Compute(group, lowered, schedule, limits), schedule.fast, limits)
    return ComputeProgram(
        shader=printed.shader,
        full_shader=printed.full_shader,
        launch=printed.launch,
        iterations=lowered.loop_counters(printed.launch),
        has_status=bool(printed.flags) or not schedule.rounds or group.has_checks,
        dispatches=tuple(dispatches(group, lowered, schedule, printed.launch, limits)),
        rounds=schedule.rounds,
        saved_bytes=saved_bytes(lowered, schedule),
        alignment=schedule.alignment,
        lengths=_lengths(group, printed.launch),
        live=tuple(lowered.tiles.live),
        tiles_in_a_group=schedule.tiles_in_a_group,
    )


def _lengths(group: Group, launch: tuple[str, ...]) -> dict[int, int]:
    shapes = (group.shape, *(node.shape for node in (*group.nodes, *group.reads)))
    numbers = [extent.number for shape in shapes for extent in shape if isinstance(extent, Bounded)]
    numbers += (
        node.op.length for node in group.nodes if isinstance(node.op, Reduce) and node.op.length is not None
    )
    return {launch.index(name): number for number in numbers if (name := length_name(number)) in launch}


class _Block(NamedTuple):
    binding: int
    access: str
    glsl_type: str
    name: str
    dtype: object  # for a comment


class _Compute:
    samplers: tuple[str, ...] = ()

    def __init__(self, group: Group, lowered: Lowered, schedule: Schedule, limits: Limits) -> None:
        self._group, self._lowered, self._schedule, self._limits = group, lowered, schedule, limits
        head = f"{version(limits)}\nlayout(local_size_x = 1) in;"
        self.user_code = tuple(user.alone(each, head) for each in lowered.snippets)

    def main(self, p: Printer) -> list[str]:
        lowered, schedule = self._lowered, self._schedule
        lines = []
        if not self._limits.software:
            lines.append(f"if ({p.uniform('ping')} != 0) {{ status.present = {PRESENT}; return; }}")
        start = f"int {p.name(TILE)} = {p.uniform('first_tile')}"
        if schedule.is_cooperative:
            lines.append(f"{start} + int(gl_WorkGroupID.x), {p.name(MEMBER)} = int(gl_LocalInvocationID.x);")
        else:
            lines.append(f"{start} + int(gl_GlobalInvocationID.x);")
            lines.append(f"if ({p.name(TILE)} >= {p.uniform('end_tile')}) return;")
        if self._group.has_checks:
            lines.append(f"int {p.name(FAILURE.name)} = {NO_FAILURE};")
        lines += ["", *p.lines(lowered.body.root.statements)]
        if self._group.has_checks:
            failure = p.name(FAILURE.name)
            is_final = f" && !{p.name(PAUSED.name)}" if lowered.saved else ""
            lines.append(f"if ({failure} != {NO_FAILURE}{is_final}) atomicMin(status.failed, {failure});")
        if not schedule.rounds:
            lines.append(f"if ({p.name(PAUSED.name)}) status.unfinished = 1;")
        return lines

    def report(self, p: Printer, flags: list[str], is_first: bool) -> list[str]:
        return [f"if ({flag}) status.{flag} = 1;" for flag in flags]

    def vertex(self, p: Printer) -> str:
        return ""

    def head(self, p: Printer, launch: int, flags: list[str]) -> list[str]:
        lowered = self._lowered
        lines = title(p, lowered, self._schedule, "invocation")
        lines += [f"layout(local_size_x = {self._schedule.group_size}) in;", ""]
        lines.append(f"layout(location = {LAUNCH_LOCATION}) uniform int launch[{launch}];")
        if lowered.numbers:
            numbers = f"{p.name(NUMBERS.name)}[{len(lowered.numbers)}]"
            lines.append(f"layout(location = {NUMBERS_LOCATION}) uniform uvec2 {numbers};")
        if flags or self._group.has_checks or not self._schedule.rounds or not self._limits.software:
            lines.append(f"layout(std430, binding = 0) buffer Status {{ int {', '.join(STATUS)}; }} status;")
        lines += self._buffers(p)
        for name, (glsl_type, length) in lowered.shared.items():
            lines.append(f"shared {glsl_type} {p.name(name)}[{length}];")
        return lines

    def _buffers(self, p: Printer) -> list[str]:
        lowered, lines = self._lowered, []
        blocks = [
            _Block(binding, "" if writer.is_atomic else "writeonly ", glsl_type, name, writer.dtype)
            for binding, writer in enumerate(lowered.results.writers.values(), start=1)
            for name, glsl_type in writer.arrays.items()
        ]
        binding = len(lowered.results.writers)
        own = [reader for node, reader in lowered.readers.items() if node not in lowered.packed]
        for unit, reader in enumerate(own + [lowered.readers[node] for node in lowered.packed[:1]]):
            if self._limits.texture_reads:
                texture = f"layout(binding = {unit}) uniform usamplerBuffer {p.name(reader.array)};"
                lines.append("  ".join([texture, *p.comment(str(reader.dtype))]))
            else:
                binding += 1
                glsl_type = "uvec4" if reader.words == 4 else "uint"
                blocks.append(_Block(binding, "readonly ", glsl_type, reader.array, reader.dtype))
        if lowered.saved:
            blocks.append(_Block(binding + 1, "", "uint", SAVED.name, "uint32"))
        if any(block.glsl_type.startswith("d") for block in blocks):
            lines += p.comment(
                "Two words are stored as one double, as llvmpipe pays for each component of a store."
            )
        for block in blocks:
            layout, name = f"layout(std430, binding = {block.binding})", p.name(block.name)
            text = f"{layout} {block.access}buffer {name}_buffer {{ {block.glsl_type} {name}[]; }};"
            lines.append("  ".join([text, *p.comment(str(block.dtype))]))
        return lines
