"""Lowers a group of nodes to the statements that compute one tile.

A node's value is a function of its coordinates. A backward pass finds the coordinates at which each
node is needed, and a forward pass computes it there, once for each.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from fusegl.codegen import library
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa import Body
from fusegl.codegen.vectorise import Reader, Writer
from fusegl.fusion.group import Group
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, broadcast, flatten, unflatten
from fusegl.ir.ops import Snippet
from fusegl.limits import Limits

# No range is assumed for these, so that one shader serves every length. `tile` counts from the
# start of this dispatch, and `place` from the start of the array.
_TILE = Index.variable("tile", 1 << 31)
_PLACE = Index.variable("place", 1 << 31)


@dataclass
class Lowered:
    body: Body
    readers: dict[Node, Reader]
    windowed: set[Node]  # reads that go in step with the writes, so a dispatch binds only its own part
    writers: dict[Node, Writer]
    uniforms: list[Node]
    checks: list[Node]
    snippets: dict[Snippet, str]  # with their names in this shader


def lower(group: Group, schedule: Schedule, limits: Limits, scalars: Scalars) -> Lowered:
    return _Lowering(group, schedule, limits, scalars).result


@cache
def _has_hard_case(expression: str) -> bool:
    return "hard_case" in library.link(expression, quick=True)


class _Lowering:
    def __init__(self, group: Group, schedule: Schedule, limits: Limits, scalars: Scalars) -> None:
        self._scalars, self._tile, self._body = scalars, schedule.tile, Body()
        self.result = Lowered(self._body, {}, set(), {}, [], [], {})
        self._values: dict[tuple[Node, Coords], str] = {}
        lanes = [unflatten(_PLACE * schedule.tile + lane, group.shape) for lane in range(schedule.tile)]
        needed = _needed(group, lanes)
        masked = any(
            _has_hard_case(self._template(node)) for node in group.nodes if node.args and node.op != "check"
        )
        for node in group.reads:
            self._read(node, needed[node], limits, masked)
        for node in group.nodes:
            if node.op != "check":
                self._body.comment(node.line if node.args else None)
                self._values.update({(node, coords): self._compute(node, coords) for coords in needed[node]})
        self._body.lines.append("")
        for node in group.writes:
            if node.op == "check":
                self._check(node, lanes)
                continue
            writer = Writer(
                f"out{len(self.result.writers)}", node.dtype, schedule.tile, schedule.paired_stores
            )
            writer.store(_TILE, [self._values[node, coords] for coords in lanes], self._body, scalars)
            self.result.writers[node] = writer

    def _is_inside(self, lane: int) -> str:
        """The last tile may reach past the end."""
        return f"{_TILE * self._tile + lane} < count" if lane else "true"

    def _read(self, node: Node, needed: list[Coords], limits: Limits, masked: bool) -> None:
        indices = [flatten(coords, node.shape) for coords in needed]
        windowed = indices == [_PLACE * self._tile + lane for lane in range(self._tile)]
        if windowed:
            self.result.windowed.add(node)
            indices = [_TILE * self._tile + lane for lane in range(self._tile)]
        reader = Reader(f"in{len(self.result.readers)}", node.dtype, indices, limits.texture_reads)
        self.result.readers[node] = reader
        glsl_type = self._scalars.glsl_type(node.dtype)
        for lane, (coords, index) in enumerate(zip(needed, indices, strict=True)):
            value = self._body.assign(glsl_type, reader.name, reader.load(index, self._body, self._scalars))
            if masked and (lane if windowed else index.high >= node.size):
                # What lies past the end must not look like a hard case, or every call would run twice.
                inside = self._is_inside(lane) if windowed else f"{index} < {node.size}"
                value = self._body.assign(glsl_type, reader.name, f"{inside} ? {value} : {glsl_type}(1)")
            self._values[node, coords] = value

    def _arguments(self, node: Node, coords: Coords) -> list[str]:
        return [self._values[arg, broadcast(coords, node.shape, arg.shape)] for arg in node.args]

    def _template(self, node: Node) -> str:
        """The node's GLSL over `{a}`, `{b}` and so on."""
        first = node.args[0].dtype
        if node.op == "cast":
            return self._scalars.cast("{a}", first, node.dtype)
        if snippet := node.attr.snippet:
            name = f"user{len(self.result.snippets)}_{re.sub('[^A-Za-z0-9]+', '', snippet.name)[:40]}"
            name = self.result.snippets.setdefault(snippet, name)
            return f"{name}({', '.join(f'{{{i}}}' for i in range(len(node.args)))})"
        expression = node.attr.expression(first).replace("_T(", f"_{self._scalars.suffix(first)}(")
        return self._scalars.narrowed(expression, node.dtype)

    def _compute(self, node: Node, coords: Coords) -> str:
        if node.op == "const":
            return self._scalars.literal(node.attr)
        if node.op == "scalar":
            self.result.uniforms.append(node)
            words = [f"numbers[{len(self.result.uniforms) - 1}].{half}" for half in "xy"]
            hint, expression = "number", self._scalars.unpack(words, 0, node.dtype)
        else:
            args = self._arguments(node, coords)
            hint = node.op
            expression = self._template(node).format(*args, **dict(zip("abc", args, strict=False)))
        return self._body.assign(self._scalars.glsl_type(node.dtype), hint, expression)

    def _check(self, node: Node, lanes: list[Coords]) -> None:
        bad = [
            f"{self._arguments(node, coords)[0]} && {self._is_inside(lane)}"
            for lane, coords in enumerate(lanes)
        ]
        self._body.lines.append(
            f"if ({' || '.join(bad)}) atomicMin(failed, first_check + {len(self.result.checks)}u);"
        )
        self.result.checks.append(node)


def _needed(group: Group, lanes: list[Coords]) -> dict[Node, list[Coords]]:
    needed: dict[Node, dict[Coords, None]] = defaultdict(dict)
    for node in group.writes:
        needed[node].update(dict.fromkeys(lanes))
    for node in reversed(group.nodes):
        for arg in node.args:
            needed[arg].update((broadcast(coords, node.shape, arg.shape), None) for coords in needed[node])
    return {node: list(coords) for node, coords in needed.items()}
