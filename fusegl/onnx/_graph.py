"""An ONNX graph as a Python function."""

import copy
import inspect
import linecache
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from fusegl.errors import FuseGLError
from fusegl.ir.graph import Line
from fusegl.onnx._registry import OPERATORS, Unsupported, dtype_of, refusal
from fusegl.trace import recording
from fusegl.trace.tracer import Tracer

_DEFAULT_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True)
class _Step:
    op: str
    name: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Graph:
    """Keeps nothing of the protobuf, which would double the memory. Adds what it lacks to `problems`."""

    def __init__(self, proto: onnx.GraphProto, opset: int, problems: dict[str, None]) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._opset, self._problems = opset, problems
        for tensor in proto.initializer:
            with self._noting(""):
                self.constants[tensor.name] = _array(tensor)
        if proto.sparse_initializer:
            problems["sparse initializers"] = None
        self.inputs = [each.name for each in proto.input]
        self.outputs = [each.name for each in proto.output]
        self._steps: list[_Step] = []
        for node in proto.node:
            with self._noting(node.op_type):
                self._add(node)

    @contextmanager
    def _noting(self, op: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            self._problems[f"{op} with {error}" if op else str(error)] = None

    def _add(self, node: onnx.NodeProto) -> None:
        is_known = node.domain in _DEFAULT_DOMAINS and node.op_type in OPERATORS
        if not is_known:
            self._problems[f"the operator {node.domain}{'.' * bool(node.domain)}{node.op_type}"] = None
        # Even so, its subgraphs may hold more that is unknown.
        attributes = {
            each.name: self._attribute(each) for each in node.attribute if is_known or each.HasField("g")
        }
        if not is_known:
            return
        keywords = _keywords(node.op_type)
        if unknown := sorted(attributes.keys() - keywords):
            raise Unsupported(f"the attribute {', '.join(unknown)}")
        if node.op_type == "Constant":
            self.constants[node.output[0]] = OPERATORS["Constant"](**attributes)
            return
        given = {"opset": self._opset, "outputs": len(node.output)}
        attributes |= {name: value for name, value in given.items() if name in keywords}
        step = _Step(node.op_type, node.name, [*node.input], [*node.output], attributes)
        source = (
            next((each for each in self._steps if each.outputs == step.inputs), None)
            if step.op == "Log"
            else None
        )
        if (
            source and source.op == "ReduceSum"
        ):  # as in a log-softmax that is written out; one op is more accurate
            step = replace(source, op="ReduceLogSum", name=step.name, outputs=step.outputs)
        self._steps.append(step)

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return Graph(value, self._opset, self._problems)
        if isinstance(value, onnx.TensorProto):
            return _array(value)
        if isinstance(value, list):
            return [each.decode(errors="replace") if isinstance(each, bytes) else each for each in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def run(self, given: Mapping[str, Any], outer: Mapping[str, Any] | None = None) -> list[Any]:
        values = {**self.constants, **given}
        scope: Mapping[str, Any] = ChainMap(values, outer or {})  # type: ignore[arg-type]
        for step in self._steps:
            recording.active().start = _line(step.op)
            attributes = {
                name: Subgraph(value, scope) if isinstance(value, Graph) else value
                for name, value in step.attributes.items()
            }
            with _blaming(step), np.errstate(all="ignore"):
                results = OPERATORS[step.op](*(_value(scope, name) for name in step.inputs), **attributes)
                results = results if isinstance(results, tuple | list) else [results]
                if any(step.outputs[len(results) :]):
                    raise Unsupported(f"{len(step.outputs)} outputs")
            pairs = zip(step.outputs, results, strict=False)
            values.update(
                (name, each if type(each) is Tracer else np.asarray(each)) for name, each in pairs if name
            )
        return [_value(scope, name) for name in self.outputs]

    def pruned(self, wanted: set[int]) -> tuple["Graph", set[int]]:
        """A graph whose other outputs are None, and the positions of the inputs that it may read."""
        part, keeps_all = copy.copy(self), False
        part.outputs = [name if place in wanted else "" for place, name in enumerate(self.outputs)]
        part._steps, names = [], set(part.outputs)
        for step in reversed(self._steps):
            if keeps_all or any(name in names for name in step.outputs if name):
                part._steps.insert(0, step)
                names.update(step.inputs)
                # A subgraph may read anything before it.
                keeps_all |= any(isinstance(each, Graph) for each in step.attributes.values())
        return part, {place for place, name in enumerate(self.inputs) if keeps_all or name in names}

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

    @property
    def arity(self) -> tuple[int, int]:
        return len(self._graph.inputs), len(self._graph.outputs)

    def pruned(self, wanted: set[int]) -> tuple["Subgraph", set[int]]:
        graph, read = self._graph.pruned(wanted)
        return Subgraph(graph, self._scope), read

    def forwards(self, source: int, result: int) -> bool:
        return self._graph.forwards(source, result)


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
            error.args = (f"{step.op}{f' {step.name!r}' * bool(step.name)}: {error.args[0]}", *error.args[1:])
        raise


def _array(tensor: onnx.TensorProto) -> np.ndarray:
    dtype_of(tensor.data_type)
    array = onnx.numpy_helper.to_array(tensor)
    array.flags.writeable = False
    return array


@cache
def _keywords(op: str) -> set[str]:
    parameters = inspect.signature(OPERATORS[op]).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


def _line(op: str) -> Line:
    """One for each operator and not each node, so that equal layers have equal shaders."""
    names = sorted(OPERATORS)
    linecache.cache.setdefault("<onnx>", (0, None, names, "<onnx>"))
    return Line("<onnx>", names.index(op) + 1)
