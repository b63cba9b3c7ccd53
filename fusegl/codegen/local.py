"""An array that one invocation computes for itself, to read it as often and wherever it likes."""

from fusegl.codegen.ssa import Body
from fusegl.codegen.tiles import span
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, flatten, unflatten


class Local:
    def __init__(self, node: Node, body: Body) -> None:
        self._node, self._body, self._name = node, body, body.name("kept")
        self._span = span(body, body.root, node.size, 1)
        self.coords = [unflatten(position, node.shape) for position in self._span.passing]  # to compute

    def fill(self, glsl_type: str, values: list[str]) -> None:
        body, loop = self._body, self._span.loop
        assert loop
        body.do(f"{glsl_type} {self._name}[{self._node.size}];", body.root)
        for position, value in zip(self._span.passing, values, strict=True):
            body.do(f"{self._name}[{position}] = {value};", loop)
        body.close(loop)

    def element(self, coords: Coords) -> str:
        return f"{self._name}[{flatten(coords, self._node.shape).max(0).min(self._node.size - 1)}]"
