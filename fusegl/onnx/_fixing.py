"""Small inputs that decide a shape become constants, and so the model is still one plan."""

from typing import Any

from fusegl.ir.graph import Node
from fusegl.ir.primitives import Input
from fusegl.onnx._registry import NeedsValue
from fusegl.trace.tracer import Tracer, read
from fusegl.transforms.program import reached

LARGEST = 4096  # elements in an input whose value joins the cache key, and in what is worked out from it
_FEW_FLOATS = 16  # more than these are data, which each call brings anew


class Fix(Exception):
    """The model has to be traced again, with these inputs and weights as constants."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names


class Sources:
    def __init__(self, weights: dict[str, Any], inputs: dict[str, Any]) -> None:
        self._inputs = inputs.keys()
        self._names = {read(each): name for name, each in (weights | inputs).items() if type(each) is Tracer}

    def fix(self, error: NeedsValue) -> None:
        """Returns if the value is too much work for the host to repeat with each new input."""
        nodes: set[Node] = reached([error.node], lambda node: node.args) if error.node else set()
        sources = [node for node in nodes if isinstance(node.op, Input)]
        if not sources or any(node not in self._names for node in sources):
            return
        names = frozenset(self._names[node] for node in sources)
        inputs = [node for node in sources if self._names[node] in self._inputs]
        if any(node.dtype.kind == "f" and node.size > _FEW_FLOATS for node in inputs):
            return
        is_light = not inputs or all(node.size <= LARGEST for node in nodes)
        if is_light and not any(node.loop or node.ends_loop for node in nodes):
            raise Fix(names)
