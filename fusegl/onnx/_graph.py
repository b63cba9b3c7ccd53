"""An ONNX graph as a Python function."""

import copy
import inspect
import linecache
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from fusegl.errors import FuseGLError
from fusegl.ir.line import Line
from fusegl.onnx import _float16, _tensors
from fusegl.onnx._inputs import Declared, declared
from fusegl.onnx._opsets import DEFAULT_DOMAINS, OWN_OPSET, definition
from fusegl.onnx._registry import OPERATORS, NeedsValue, Unsupported, refusal
from fusegl.trace import recording


@dataclass(frozen=True)
class _Step:
    op: str
    opset: int
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]

    @property
    def reason_to_wait(self) -> str:
        if "generator" in self.attributes:
            return f"{self.op} draws random numbers."
        if any(isinstance(each, Graph) for each in self.attributes.values()):
            return f"{self.op} needs values or random draws on its way."
        return f"{self.op} has a shape that depends on the data."

    @cached_property
    def reads(self) -> set[str]:
        """Its inputs, and what its subgraphs take from around them."""
        graphs = (each for each in self.attributes.values() if isinstance(each, Graph))
        return {
            *self.inputs,
            *(name for graph in graphs for name in graph.needs - {*graph.inputs, *graph.constants}),
        } - {""}


class Graph:
    """Keeps nothing of the protobuf, which would double the memory. Adds what it lacks to `problems`."""

    def __init__(
        self, proto: onnx.GraphProto, opset: int, path: Path | None, problems: dict[str, None]
    ) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._opset, self._problems = opset, problems
        for tensor in proto.initializer:
            with self._noting(""):
                self.constants[tensor.name] = _tensors.read(tensor, path)
        if proto.sparse_initializer:
            problems["sparse initializers"] = None
        self.inputs = [each.name for each in proto.input]
        self.outputs = [each.name for each in proto.output]
        self.declared: list[Declared] = []  # the outputs
        with suppress(Unsupported):  # which the node that computes one notes
            self.declared = [declared(each.type) for each in proto.output]
        self._steps: list[_Step] = []
        for node in proto.node:
            with self._noting(node.op_type):
                self._add(node, path)

    @contextmanager
    def _noting(self, op: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            self._problems[f"{op} with {error}" if op else str(error)] = None

    def _add(self, node: onnx.NodeProto, path: Path | None) -> None:
        is_known = node.domain in DEFAULT_DOMAINS and node.op_type in OPERATORS
        if not is_known:
            name = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
            self._problems[f"the operator {name}"] = None
        opset = next((each.i for each in node.attribute if each.name == OWN_OPSET), self._opset)
        # Even so, its subgraphs may hold more that is unknown.
        attributes = {
            each.name: self._attribute(each, opset, path)
            for each in node.attribute
            if each.name != OWN_OPSET and (is_known or each.HasField("g"))
        }
        if not is_known:
            return
        keywords = _keywords(definition(node.op_type, opset))
        if "generator" in keywords:
            seed = attributes.pop("seed", None)
            attributes["generator"] = None if seed is None else np.random.RandomState(int(seed) % 2**32)
        if unknown := sorted(attributes.keys() - keywords):
            raise Unsupported(f"the attribute {', '.join(unknown)}")
        if node.op_type == "Constant":
            self.constants[node.output[0]] = OPERATORS["Constant"](**attributes)
            return
        given = {"opset": opset, "outputs": len(node.output)}
        attributes |= {name: value for name, value in given.items() if name in keywords}
        step = _Step(node.op_type, opset, node.name, [*node.input], [*node.output], attributes)
        source = (
            next((each for each in self._steps if each.outputs == step.inputs), None)
            if step.op == "Log"
            else None
        )
        # as in a log-softmax that is written out; one op is more accurate
        if source and source.op == "ReduceSum":
            step = replace(source, op="ReduceLogSum", name=step.name, outputs=step.outputs)
        self._steps.append(step)

    def _attribute(self, attribute: onnx.AttributeProto, opset: int, path: Path | None) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            graph = Graph(value, opset, path, self._problems)
            # Before IR 4, every initializer is listed as an input too.
            graph.inputs = [name for name in graph.inputs if name not in graph.constants]
            return graph
        if isinstance(value, onnx.TypeProto):  # that of an empty optional, which nothing needs
            return None
        if isinstance(value, onnx.TensorProto):
            return _tensors.read(value, path)
        if isinstance(value, list):
            return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def run(self, given: Mapping[str, Any], outer: Mapping[str, Any] | None = None) -> list[Any]:
        return [_float16.rounded(each) for each in self.unrounded(given, outer)]

    def unrounded(self, given: Mapping[str, Any], outer: Mapping[str, Any] | None) -> list[Any]:
        values = {**self.constants, **given}
        scope: Mapping[str, Any] = ChainMap(values, outer or {})  # type: ignore[arg-type]
        last_readers = {name: step for step in self._steps for name in step.reads}
        for step in self._steps:
            values |= _results(step, scope)
            for name in step.reads:  # a live call would compute and keep whatever is still held
                if last_readers[name] is step and name not in self.outputs:
                    values.pop(name, None)
        return [_value(scope, name) for name in self.outputs]

    def begin(
        self, given: Mapping[str, Any], before_waiting: Callable[[NeedsValue], None]
    ) -> tuple[dict[str, Any], list[int]]:
        """All the values that one plan can compute, and the positions of the steps that have to wait."""
        values, waiting, missing = {**self.constants, **given}, [], set[str]()
        for position, step in enumerate(self._steps):
            if missing.isdisjoint(step.reads):
                try:
                    values |= _results(step, values)
                    continue
                except NeedsValue as error:
                    before_waiting(error)
            waiting.append(position)
            missing.update(step.outputs)
        return values, waiting

    def blamed(self, waiting: Sequence[int]) -> list[tuple[str, Line]]:
        """Why the steps wait, for those that don't just wait for each other."""
        steps = [self._steps[position] for position in waiting]
        missing = {name for step in steps for name in step.outputs}
        return [(step.reason_to_wait, _line(step.op)) for step in steps if missing.isdisjoint(step.reads)]

    @property
    def needs(self) -> set[str]:
        """The names that it reads or gives, and doesn't compute."""
        wanted = {*self.outputs, *(name for step in self._steps for name in step.reads)}
        return wanted - {name for step in self._steps for name in step.outputs}

    def with_only(self, positions: Sequence[int]) -> "Graph":
        part = copy.copy(self)
        part._steps = [self._steps[position] for position in positions]
        return part

    def pruned(self, wanted: set[int]) -> tuple["Graph", set[int]]:
        """A graph whose other outputs are None, and the positions of the inputs that it reads."""
        outputs = [name if position in wanted else "" for position, name in enumerate(self.outputs)]
        kept, names = [], set(outputs) - {""}
        for position, step in reversed(list(enumerate(self._steps))):
            if not names.isdisjoint(step.outputs):
                kept.append(position)
                names |= step.reads
        part = self.with_only(kept[::-1])
        part.outputs = outputs
        return part, {position for position, name in enumerate(self.inputs) if name in names}

    def forwards(self, source: int, result: int) -> bool:
        """Whether the output at one position is just the input at another."""
        name = self.outputs[result]
        for step in reversed(self._steps):
            if step.op == "Identity" and step.outputs == [name]:
                name = step.inputs[0]
        return bool(name == self.inputs[source])


class Subgraph:
    """An attribute such as a loop's body. Called with its inputs, it gives the list of its outputs."""

    __slots__ = ("_graph", "_scope")

    def __init__(self, graph: Graph, scope: Mapping[str, Any]) -> None:
        self._graph, self._scope = graph, scope

    def __call__(self, *inputs: Any) -> list[Any]:
        return self._graph.run(dict(zip(self._graph.inputs, inputs, strict=False)), self._scope)

    def inlined(self) -> list[Any]:
        """The outputs of a branch, as if its nodes stood in the outer graph."""
        return self._graph.unrounded({}, self._scope)

    @property
    def declared(self) -> list[Declared]:
        return self._graph.declared

    @property
    def arity(self) -> tuple[int, int]:
        return len(self._graph.inputs), len(self._graph.outputs)

    def pruned(self, wanted: set[int]) -> tuple["Subgraph", set[int]]:
        graph, read = self._graph.pruned(wanted)
        return Subgraph(graph, self._scope), read

    def forwards(self, source: int, result: int) -> bool:
        return self._graph.forwards(source, result)


def _results(step: _Step, scope: Mapping[str, Any]) -> dict[str, Any]:
    recording.active().start = _line(step.op)
    attributes = {
        name: Subgraph(value, scope) if isinstance(value, Graph) else value
        for name, value in step.attributes.items()
    }
    with _blaming(step), np.errstate(all="ignore"):
        inputs = [_value(scope, name) for name in step.inputs]
        results = _float16.apply(step.op, definition(step.op, step.opset), inputs, attributes)
        if any(step.outputs[len(results) :]):
            raise Unsupported(f"{len(step.outputs)} outputs")
    return {name: each for name, each in zip(step.outputs, results, strict=False) if name}


def _value(scope: Mapping[str, Any], name: str) -> Any:
    if name and name not in scope:
        raise ValueError(f"the model reads {name!r}, which nothing before has computed")
    return scope[name] if name else None


@contextmanager
def _blaming(step: _Step) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise refusal([f"{step.op} with {error}"]) from None
    except (ValueError, TypeError, IndexError, FuseGLError) as error:
        if error.args and isinstance(error.args[0], str) and type(error).__module__ != "numpy.exceptions":
            where = f"{step.op} {step.name!r}" if step.name else step.op
            error.args = (f"{where}: {error.args[0]}", *error.args[1:])
        raise


@cache
def _keywords(function: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


def _line(op: str) -> Line:
    """One for each operator and not each node, so that equal layers have equal shaders."""
    names = sorted(OPERATORS)
    linecache.cache.setdefault("<onnx>", (0, None, names, "<onnx>"))
    return Line("<onnx>", names.index(op) + 1)
