"""Prints a lowered kernel as a fragment shader, with the vertex shader that says which pixels run it.

The reads are textures on the units from 0 on, and the writes are the colour attachments.
`launch` and `numbers` are as for a compute shader.
"""

from fusegl.artifact import PRESENT, FragmentProgram, Shader, mask
from fusegl.codegen.glsl import library
from fusegl.codegen.lower import NUMBERS, Lowered
from fusegl.codegen.printing import user
from fusegl.codegen.printing.printer import Printer
from fusegl.codegen.printing.shader import assemble, title, version
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.tiles import PIXEL, TILE
from fusegl.fusion.group import Group
from fusegl.ir.primitives import Combine
from fusegl.limits import TEXEL, Limits

_COVER = "vec4(4.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1) - 1.0, 0.0, 1.0)"


def program(group: Group, lowered: Lowered, schedule: Schedule, limits: Limits) -> FragmentProgram:
    viewport = limits.texture_size(group.first_write.nbytes)
    kind = group.combine
    printed = assemble(lowered, _Fragment(group, lowered, schedule, viewport, limits), schedule.fast, limits)
    known = {"width_bits": _shift(viewport[0]), "end_tile": lowered.tiles.count}
    known["count"] = group.size
    for node, reader in lowered.readers.items():
        known[f"{reader.name}_start"], known[f"{reader.name}_size"] = reader.start, node.size
        known[f"{reader.name}_shift"] = _shift(limits.texture_size(node.nbytes)[0])
        known[f"{reader.name}_last"] = (node.nbytes - 1) // TEXEL
    probes = tuple(flag for flag in printed.flags if flag != "hard_case")
    per_band = 1 if kind else viewport[0]
    band = max(1, min(schedule.most_tiles, lowered.tiles.count + per_band) // per_band)
    return FragmentProgram(
        shader=printed.shader,
        full_shader=printed.full_shader,
        launch=printed.launch,
        iterations=lowered.loop_counters(printed.launch),
        has_status=bool(probes) or group.has_checks,
        values=tuple(known.get(name, 0) for name in printed.launch),
        viewport=viewport,
        points=group.size if kind is Combine.SET else 0,
        probes=probes,
        band=band,
        band_work=band * per_band * schedule.work,
    )


def multiply_add(real: str, limits: Limits) -> Shader:
    """The least arithmetic in this type, for the self-test to weigh."""
    main = f"uniform {real} a, b; out vec4 o; void main() {{ o = vec4(a * b + a); }}"
    return Shader(f"multiply_add {real}", f"{version(limits)}\n{main}\n", cover(limits))


class _Fragment:
    def __init__(
        self, group: Group, lowered: Lowered, schedule: Schedule, viewport: tuple[int, int], limits: Limits
    ) -> None:
        self._group, self._lowered, self._schedule, self._limits = group, lowered, schedule, limits
        self._viewport, self._outputs = viewport, [lowered.names[node] for node in group.writes]
        self.samplers = tuple(reader.array for reader in lowered.readers.values())
        self.user_code = tuple(user.alone(each, version(limits), cover(limits)) for each in lowered.snippets)

    def main(self, p: Printer) -> list[str]:
        lines = []
        if not self._limits.software:
            answer = f"{p.name(self._outputs[0])} = uvec4({PRESENT});"
            lines.append(f"if ({p.uniform('ping')} != 0) {{ {answer} return; }}")
        lines += [*self._start(p), "", *p.lines(self._lowered.body.root.statements), ""]
        for name, texel in zip(self._outputs, self._lowered.texels, strict=True):
            lines.append(f"{p.name(name)} = {p.expression(texel)};")
        return lines

    def _start(self, p: Printer) -> list[str]:
        """Finds the number of this pixel's tile."""
        tile = p.name(TILE)
        if self._group.combine is Combine.SET:
            return [f"int {tile} = given;"]
        pixel = p.name(PIXEL)
        lines = [f"ivec2 {pixel} = ivec2(gl_FragCoord.xy);"]
        position = f"({pixel}.y << {p.uniform('width_bits')}) + {pixel}.x"
        if self._group.combine is None:
            return [*lines, f"int {tile} = {position};"]
        is_outside = f"{tile} < {p.uniform('first_tile')} || {tile} >= {p.uniform('end_tile')}"
        return [*lines, f"int {tile} = {position} - given;", f"if ({is_outside}) discard;"]

    def head(self, p: Printer, launch: int, flags: list[str]) -> list[str]:
        lowered = self._lowered
        lines = [*title(p, lowered, self._schedule, "pixel"), "", f"uniform int launch[{launch}];"]
        if lowered.numbers:
            lines.append(f"uniform uvec2 {p.name(NUMBERS.name)}[{len(lowered.numbers)}];")
        for reader in lowered.readers.values():
            lines.append(
                "  ".join([f"uniform usampler2D {p.name(reader.array)};", *p.comment(str(reader.dtype))])
            )
        if self._group.target:
            lines.append("flat in int given;")
        for number, node in enumerate(self._group.writes):
            output = f"layout(location = {number}) out uvec4 {p.name(self._outputs[number])};"
            lines.append("  ".join([output, *p.comment(str(node.dtype))]))
        return lines

    def report(self, p: Printer, flags: list[str], is_first: bool) -> list[str]:
        """A pixel can tell the host nothing but whether it was drawn."""
        if not flags:
            return []
        is_real = f"{p.name(TILE)} < {p.uniform('end_tile')}"
        # The host counts the pixels of a first draw. OpenGL ES can't count, nor is a scatter's number known.
        if is_first and not self._limits.is_es and not self._group.target:
            return [f"if (({' || '.join(flags)}) && {is_real}) discard;"]
        probing = p.uniform("probing")
        raised = " || ".join(f"({probing} & {mask([flag])}) != 0 && {flag}" for flag in flags)
        return [f"if ({probing} != 0 && !(({raised}) && {is_real})) discard;"]

    def vertex(self, p: Printer) -> str:
        if self._group.combine is None:
            return cover(self._limits)
        return _scatter_vertex(p, self._group, self._lowered, self._viewport, self._limits)


def cover(limits: Limits) -> str:
    """The vertex shader of a triangle that covers the viewport. Two would cut llvmpipe's tiles in half."""
    return f"{version(limits)}\n\nvoid main() {{ gl_Position = {_COVER}; }}\n"


def _scatter_vertex(
    p: Printer, group: Group, lowered: Lowered, viewport: tuple[int, int], limits: Limits
) -> str:
    """The vertex shader of a scatter, which reads where to draw. `batch` is the first point and the lane."""
    assert group.target
    positions, lanes = group.target.args[1], TEXEL // group.target.dtype.itemsize
    reader, shift = p.name(lowered.readers[positions].array), _shift(viewport[0])
    at = f"ivec2(texel & {viewport[0] - 1}, texel >> {shift})"
    if group.combine is Combine.RUN:
        main = [
            f"int texel = given = int(fetch({reader}, 0, 0).x) / {lanes};",
            f"ivec2 first = {at};",
            f"texel += {lowered.tiles.count - 1};",
            f"ivec2 last = {at};",
            f"vec2 sides = first.y == last.y ? vec2(first.x, last.x + 1) : vec2(0, {viewport[0]});",
            "vec2 corner = vec2(sides[gl_VertexID & 1], gl_VertexID < 2 ? first.y : last.y + 1);",
        ]
    else:
        fetched = f"fetch({reader}, given >> 2, {_shift(limits.texture_size(positions.nbytes)[0])})"
        main = [
            "given = batch.x + gl_VertexID;",
            f"uint position = {fetched}[given & 3];",
            f"int texel = int(position / {lanes}u);",
            f"bool is_drawn = position < {group.target.size}u && int(position % {lanes}u) == batch.y;",
            f"vec2 corner = is_drawn ? vec2({at}) + 0.5 : vec2(-99.0);",
            "gl_PointSize = 1.0;",
        ]
    main.append(f"gl_Position = vec4(2.0 * corner / vec2{viewport} - 1.0, 0.0, 1.0);")
    if not limits.software:
        main.append(f"if (batch.x < 0) gl_Position = {_COVER};  // for the ping")
    declarations = f"uniform usampler2D {reader};\nuniform ivec2 batch;\nflat out int given;"
    body = "void main() {\n" + "".join(f"    {line}\n" for line in main) + "}\n"
    return "\n\n".join([version(limits), declarations, *library.link(["fetch"], limits).values(), body])


def _shift(width: int) -> int:
    return width.bit_length() - 1
