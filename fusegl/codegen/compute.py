"""Prints a lowered kernel as a GLSL 4.30 compute shader.

Its interface, which `backends` fills in:

- storage block 0 holds the status words; then come the writes, and then the reads unless they are
  buffer textures, which take the texture units from 0 on;
- uniform 0, `launch`, is (first tile, elements, number of the first check, 0);
- uniform 1, `numbers`, holds the Python floats, two words each.
"""

import re

from fusegl.codegen import library
from fusegl.codegen.lower import Lowered
from fusegl.codegen.scalars import ZERO
from fusegl.codegen.schedule import Schedule
from fusegl.ir.ops import Snippet
from fusegl.limits import Limits

# Once llvmpipe's loop budget is spent, a loop runs its body at most once.
_LOOP_PROBE = """\
int probes = 0;
while (probes < 2 + int(launch.w)) probes++;
if (probes < 2) loops_cut = 1u;""".splitlines()


def source(lowered: Lowered, schedule: Schedule, limits: Limits, *, quick: bool) -> str:
    statements = list(lowered.body.lines)
    helpers = library.link("\n".join(statements), quick=quick)
    if "hard_case" in helpers:
        statements.append("if (hard_case) rerun = 1u;")
    if any(snippet.has_loop for snippet in lowered.snippets):
        statements += _LOOP_PROBE
    used = set(re.findall(r"\w+", "\n".join(line for line in statements if not line.startswith("//"))))
    definitions = {
        "place": "int place = int(launch.x) + tile;",
        "first_check": "uint first_check = launch.z;",
        ZERO: f"float {ZERO} = uintBitsToFloat(launch.w);",
    }
    main = [
        "int tile = int(gl_GlobalInvocationID.x), count = int(launch.y);",
        f"if (tile * {schedule.tile} >= count) return;",
        *(definition for name, definition in definitions.items() if name in used),
        "",
        *statements,
    ]
    sections = [
        f"#version 430\nlayout(local_size_x = {schedule.group_size}) in;",
        "\n".join(
            _declarations(lowered, limits, status=not used.isdisjoint(("rerun", "loops_cut", "failed")))
        ),
        *helpers.values(),
        *(snippet_function(snippet, name) for snippet, name in lowered.snippets.items()),
        "void main() {\n" + "\n".join(f"    {line}".rstrip() for line in main) + "\n}",
    ]
    return re.sub(r"\n{3,}", "\n\n", "\n\n".join(sections)) + "\n"


def _declarations(lowered: Lowered, limits: Limits, status: bool) -> list[str]:
    lines = ["layout(location = 0) uniform uvec4 launch;"]
    if lowered.uniforms:
        lines.append(f"layout(location = 1) uniform uvec2 numbers[{len(lowered.uniforms)}];")
    if status:
        lines.append("layout(std430, binding = 0) buffer Status { uint rerun, loops_cut, failed; };")
    blocks = [("writeonly", writer.glsl_type, writer) for writer in lowered.writers.values()]
    for unit, reader in enumerate(lowered.readers.values()):
        if limits.texture_reads:
            lines.append(f"layout(binding = {unit}) uniform usamplerBuffer {reader.name};  // {reader.dtype}")
        else:
            blocks.append(("readonly", "uvec4" if reader.words == 4 else "uint", reader))  # type: ignore[arg-type]
    for binding, (access, glsl_type, array) in enumerate(blocks, start=1):
        block = f"{array.name.title()} {{ {glsl_type} {array.name}[]; }}"
        lines.append(f"layout(std430, binding = {binding}) {access} buffer {block};  // {array.dtype}")
    return lines


def snippet_function(snippet: Snippet, name: str) -> str:
    """The body starts on the function's second line."""
    return f"float {name}({', '.join(f'float {each}' for each in snippet.parameters)}) {{\n{snippet.body}\n}}"
