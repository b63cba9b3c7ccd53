"""Prints a lowered kernel as a fragment shader, with the vertex shader that says which pixels run it.

The reads are textures on the units from 0 on, and the writes are the colour attachments.
`launch` and `numbers` are as for a compute shader.
"""

import math
import re

from fusegl.codegen import library
from fusegl.codegen.built import Drawing
from fusegl.codegen.lower import Lowered
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.shader import LOOP_PROBE, assemble, title
from fusegl.codegen.texels import grid
from fusegl.codegen.tiles import PIXEL, PLACE
from fusegl.fusion.group import Group
from fusegl.limits import TEXEL, Limits

_PRECISE = re.compile(r"(?m)^( *)precise (\w+) ([^;]*);")


def drawing(group: Group, lowered: Lowered, schedule: Schedule, limits: Limits) -> Drawing:
    viewport = grid(next(iter(group.writes)).nbytes, limits)
    kind = group.target.attr if group.target else ""
    pixel, position = f"ivec2 {PIXEL} = ivec2(gl_FragCoord.xy);", f"({PIXEL}.y << width_bits) + {PIXEL}.x"
    start = {
        "": [pixel, f"int {PLACE} = {position};"],
        "run": [
            pixel,
            f"int {PLACE} = {position} - given;",
            f"if (uint({PLACE}) >= {lowered.tiles.count}u) discard;",
        ],
        "set": [f"int {PLACE} = given;"],
    }[kind]
    outputs = [lowered.names[node] for node in group.writes]
    end = [f"{name} = {texel};" for name, texel in zip(outputs, lowered.texels, strict=True)]
    if not _has_precise(limits):
        end.insert(0, f"{outputs[0]} = uvec4(exact_bool, exact_float, 0, 0);  // overwritten")
    probes = limits.software and any(snippet.has_loop for snippet in lowered.snippets)
    if probes:  # a second draw, `probing`, lets only the pixels through whose loops were cut
        end += [*LOOP_PROBE, "if (probing != 0 && !is_cut) discard;"]

    def head(launch: int, used: set[str]) -> str:
        lines = [version(limits), title(lowered, schedule, "pixel"), "", f"uniform int launch[{launch}];"]
        lines += [f"uniform uvec2 numbers[{len(lowered.uniforms)}];"] * bool(lowered.uniforms)
        lines += (f"uniform usampler2D {each.array};  // {each.dtype}" for each in lowered.readers.values())
        lines += ["flat in int given;"] * bool(kind)
        for number, node in enumerate(group.writes):
            lines.append(f"layout(location = {number}) out uvec4 {outputs[number]};  // {node.dtype}")
        if not _has_precise(limits):
            lines += [
                "",
                "// What feeds an invariant output is computed as written, as if it were `precise`.",
            ]
            lines += (f"invariant {name};" for name in outputs)
            lines += ["bool exact_bool = false;", "float exact_float = 0.0;"]
        return "\n".join(lines)

    statements = [*start, "", *lowered.body.root.text(), "", *end]
    *sources, names = assemble(
        lowered, head, statements, f"if ({PLACE} < end_place) discard;", schedule.quick
    )
    source, full_source = (
        each if _has_precise(limits) else _without_precise(each) for each in map(str, sources)
    )
    known = {"width_bits": _shift(viewport[0]), "end_place": lowered.tiles.count}
    for node, reader in lowered.readers.items():
        known[f"{reader.name}_start"], known[f"{reader.name}_size"] = reader.start, node.size
        known[f"{reader.name}_shift"] = _shift(grid(node.nbytes, limits)[0])
        known[f"{reader.name}_last"] = (node.nbytes - 1) // TEXEL
    return Drawing(
        source,
        full_source,
        _placed(group, lowered, viewport, limits) if kind else cover(limits),
        {name: known.get(name, 0) for name in names},
        tuple(lowered.snippets),
        viewport,
        math.prod(group.shape) if kind == "set" else 0,
        probes or any(node.op == "check" for node in group.writes),
    )


def version(limits: Limits) -> str:
    """OpenGL ES computes in 16 bits unless it is told otherwise."""
    kinds = ("float", "int", "usampler2D") if "es" in limits.glsl else ()
    return "\n".join([f"#version {limits.glsl}", *(f"precision highp {kind};" for kind in kinds)])


def cover(limits: Limits) -> str:
    """The vertex shader of a triangle that covers the viewport. Two would cut llvmpipe's tiles in half."""
    corner = "vec2(gl_VertexID & 1, gl_VertexID >> 1)"
    return f"{version(limits)}\n\nvoid main() {{ gl_Position = vec4(4.0 * {corner} - 1.0, 0.0, 1.0); }}\n"


def _placed(group: Group, lowered: Lowered, viewport: tuple[int, int], limits: Limits) -> str:
    """The vertex shader of a scatter, which reads where to draw. `batch` is the first point and the lane."""
    assert group.target
    positions, lanes = group.target.args[1], TEXEL // group.target.dtype.itemsize
    reader, shift = lowered.readers[positions].array, _shift(viewport[0])
    at = f"ivec2(texel & {viewport[0] - 1}, texel >> {shift})"
    if group.target.attr == "run":
        main = [
            f"int texel = given = int(fetch({reader}, 0, 0).x) / {lanes};",
            f"ivec2 first = {at};",
            f"texel += {lowered.tiles.count - 1};",
            f"ivec2 last = {at};",
            f"vec2 sides = first.y == last.y ? vec2(first.x, last.x + 1) : vec2(0, {viewport[0]});",
            "vec2 corner = vec2(sides[gl_VertexID & 1], gl_VertexID < 2 ? first.y : last.y + 1);",
        ]
    else:
        fetched = f"fetch({reader}, given >> 2, {_shift(grid(positions.nbytes, limits)[0])})"
        main = [
            "given = batch.x + gl_VertexID;",
            f"uint position = {fetched}[given & 3];",
            f"int texel = int(position / {lanes}u);",
            f"bool is_drawn = position < {group.target.size}u && int(position % {lanes}u) == batch.y;",
            f"vec2 corner = is_drawn ? vec2({at}) + 0.5 : vec2(-99.0);",
            "gl_PointSize = 1.0;",
        ]
    main.append(f"gl_Position = vec4(2.0 * corner / vec2{viewport} - 1.0, 0.0, 1.0);")
    declarations = f"uniform usampler2D {reader};\nuniform ivec2 batch;\nflat out int given;"
    body = "void main() {\n" + "".join(f"    {line}\n" for line in main) + "}\n"
    return "\n\n".join([version(limits), declarations, *library.link("fetch").values(), body])


def _shift(width: int) -> int:
    return width.bit_length() - 1


def _has_precise(limits: Limits) -> bool:
    return limits.glsl == "400"


def _without_precise(source: str) -> str:
    """Each such variable feeds an output instead, in a store that is then overwritten.

    In `main` only the conditions need that, as all else there feeds them or the outputs.
    """
    main = source.rindex("\nvoid main()")

    def replaced(match: re.Match[str]) -> str:
        indent, glsl_type, declared = match.groups()
        names = (
            re.findall(r"(?:^|, )(\w+) = ", declared) if match.start() < main or glsl_type == "bool" else []
        )
        return f"{indent}{glsl_type} {declared};" + "".join(f" exact_{glsl_type} = {name};" for name in names)

    return _PRECISE.sub(replaced, source)
