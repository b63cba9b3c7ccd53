"""Prints a lowered kernel as a GLSL 4.30 compute shader.

Its interface, which `backends` fills in:

- storage block 0 holds the status words; then come the writes, and then the reads unless they are
  buffer textures, which take the texture units from 0 on, and last a loop's saved carries;
- the uniform `launch` holds the integers named in `Shader.launch`, which `dispatch.py` works out;
- the uniform `numbers` holds the Python floats, two words each.
"""

import numpy as np

from fusegl.codegen.built import LAUNCH_LOCATION, NO_FAILURE, NUMBERS_LOCATION
from fusegl.codegen.iteration import PAUSED, SAVED
from fusegl.codegen.lower import Lowered
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.shader import LOOP_PROBE, Shader, assemble, names, title
from fusegl.codegen.tiles import MEMBER, PLACE
from fusegl.limits import Limits


def shader(lowered: Lowered, schedule: Schedule, limits: Limits) -> Shader:
    def head(launch: int, used: set[str]) -> str:
        has_status = not {"rerun", "loops_cut", "failed", "unfinished"}.isdisjoint(used)
        declarations = "\n".join(_declarations(lowered, limits, launch, has_status))
        layout = f"layout(local_size_x = {schedule.group_size}) in;"
        return "\n".join(["#version 430", title(lowered, schedule, "invocation"), layout, "", declarations])

    return assemble(lowered, head, _statements(lowered, schedule), "rerun = 1;", schedule.quick)


def _statements(lowered: Lowered, schedule: Schedule) -> list[str]:
    body = list(lowered.body.root.text())
    used = set(names(body))
    if schedule.team or schedule.staged:
        start = [
            f"int {PLACE} = first_place + int(gl_WorkGroupID.x), {MEMBER} = int(gl_LocalInvocationID.x);"
        ]
    else:
        start = [
            f"int {PLACE} = first_place + int(gl_GlobalInvocationID.x);",
            f"if ({PLACE} >= end_place) return;",
        ]
    if "failure" in used:
        start.append(f"int failure = {NO_FAILURE};")
        is_final = f" && !{PAUSED}" if lowered.saved else ""
        body.append(f"if (failure != {NO_FAILURE}{is_final}) atomicMin(failed, failure);")
    if not schedule.rounds:
        body.append(f"if ({PAUSED}) unfinished = 1;")
    if any(snippet.has_loop for snippet in lowered.snippets):
        body += [*LOOP_PROBE, "if (is_cut) loops_cut = 1;"]
    return [*start, "", *body]


def _declarations(lowered: Lowered, limits: Limits, launch: int, has_status: bool) -> list[str]:
    lines = [f"layout(location = {LAUNCH_LOCATION}) uniform int launch[{launch}];"]
    if lowered.uniforms:
        lines.append(f"layout(location = {NUMBERS_LOCATION}) uniform uvec2 numbers[{len(lowered.uniforms)}];")
    if has_status:
        lines.append(
            "layout(std430, binding = 0) buffer Status { int rerun, loops_cut, failed, unfinished; };"
        )
    blocks = [
        (binding, "" if writer.is_atomic else "writeonly ", glsl_type, name, writer.dtype)
        for binding, writer in enumerate(lowered.results.writers.values(), start=1)
        for name, glsl_type in writer.arrays.items()
    ]
    for unit, reader in enumerate(lowered.readers.values()):
        if limits.texture_reads:
            lines.append(
                f"layout(binding = {unit}) uniform usamplerBuffer {reader.array};  // {reader.dtype}"
            )
        else:
            glsl_type = "uvec4" if reader.words == 4 else "uint"
            blocks.append(
                (len(lowered.results.writers) + 1 + unit, "readonly ", glsl_type, reader.array, reader.dtype)
            )
    if lowered.saved:
        binding = 1 + len(lowered.results.writers) + (0 if limits.texture_reads else len(lowered.readers))
        blocks.append((binding, "", "uint", SAVED, np.dtype(np.uint32)))
    if any(glsl_type.startswith("d") for _, _, glsl_type, _, _ in blocks):
        lines.append("// Two words are stored as one double, as llvmpipe pays for each component of a store.")
    for binding, access, glsl_type, name, dtype in blocks:
        block = f"{name}_buffer {{ {glsl_type} {name}[]; }}"
        lines.append(f"layout(std430, binding = {binding}) {access}buffer {block};  // {dtype}")
    return lines + [
        f"shared {glsl_type} {name}[{length}];" for name, (glsl_type, length) in lowered.shared.items()
    ]
