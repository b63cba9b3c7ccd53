"""What a function or an ONNX model takes and gives, and how tensors become its arguments."""

import inspect
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from fusegl.api.jitted import Jitted
from fusegl.ir.spec import Spec
from fusegl.serve.blame import Blame
from fusegl.serve.interface import Interface
from fusegl.serve.refusals import Refusal
from fusegl.serve.tensors import DATATYPES, Port, Tensors
from fusegl.trace import arguments

Call = tuple[tuple[Any, ...], dict[str, Any]]

_LARGEST_STATIC = 4096  # elements in an input that joins the cache key
_NUMBERS = {bool: "BOOL", int: "INT64", float: "FP64"}


class FunctionSignature:
    declared: Call | None = None  # a call that can be planned with no request

    def __init__(self, function: Jitted) -> None:
        self._signature = arguments.signature(function.__wrapped__)
        self._static = function._parameters.static
        parameters = self._signature.parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._numbers = {each.name: kind for each in named if (kind := _number_type(each))}
        inputs = {each.name: self._port(each) for each in named}
        self.interface = Interface("fusegl_function", inputs, None, takes_any)
        module = getattr(function.__wrapped__, "__module__", None) or ""
        self.blame = Blame(module.partition(".")[0], inputs)
        self._words = {*inputs, *_strings(getattr(inspect.unwrap(function), "__code__", None))}

    def is_public(self, output: str) -> bool:
        """Whether its name is in the source, or is the usual one. A live call may name it after a value."""
        return all(part in self._words or re.fullmatch(r"output\d", part) for part in output.split("."))

    def _port(self, parameter: inspect.Parameter) -> Port:
        optional = parameter.default is not parameter.empty
        if parameter.name in self._numbers or parameter.name in self._static:
            return Port(_NUMBERS[self._numbers.get(parameter.name, int)], (), optional)
        return Port(optional=optional)

    def bind(self, inputs: Tensors) -> Call:
        ports = self.interface.inputs
        others = sorted(inputs.keys() - ports.keys())
        values = {name: self._value(name, array) for name, array in inputs.items()}
        bound = self._signature.bind_partial()
        bound.arguments.update({name: values[name] for name in ports if name in values})
        return bound.args, bound.kwargs | {name: values[name] for name in others}

    def may_hold_values(self, call: Call) -> bool:
        """Whether the call's plan may show an input's value, as Python numbers can become constants."""
        args, kwargs = call
        return not all(isinstance(value, np.ndarray) for value in (*args, *kwargs.values()))

    def _value(self, name: str, array: np.ndarray) -> Any:
        if name in self._numbers and array.shape in ((), (1,)):
            return array.item()
        if name not in self._static:
            return array
        if array.ndim > 1 or array.size > _LARGEST_STATIC:
            raise Refusal(f"the input {name!r} is static: one value, or a row of at most {_LARGEST_STATIC:,}")
        return tuple(array.tolist()) if array.ndim else array.item()


def _strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        yield from _strings(constant.co_consts)
    elif isinstance(constant, tuple):
        for each in constant:
            yield from _strings(each)


def _number_type(parameter: inspect.Parameter) -> type | None:
    """The annotation's or the default's, if it is a Python number."""
    hints = (parameter.annotation, type(parameter.default))
    return next((kind for hint in hints for kind in _NUMBERS if hint is kind or hint == kind.__name__), None)


class OnnxSignature:
    def __init__(self, model: Any, specs: tuple[Spec, ...]) -> None:
        self._model = model
        self.declared: Call | None = specs, {}
        inputs = {name: self._port(name) for name in model.inputs}
        outputs = {name: self._port(name) for name in model.outputs}
        has_defaults = len(model._graph.inputs) > len(inputs)  # an initializer, which a request may replace
        self.interface = Interface("onnx_onnxv1", inputs, outputs, takes_others=has_defaults)
        self.blame = Blame(None, inputs)

    def _port(self, name: str) -> Port:
        dtype, shape, is_sequence, is_optional = self._model._declared[name]
        if is_sequence or is_optional:
            raise ValueError(f"{name!r} is a sequence or an optional, and the protocol has only tensors")
        datatype = DATATYPES.get(dtype, Port().datatype)
        if shape is None:
            return Port(datatype)
        return Port(datatype, tuple(n if type(n) is int else -1 for n in shape))

    def bind(self, inputs: Tensors) -> Call:
        with self.blame.on_the_inputs():
            return (), self._model._checked(inputs)

    def may_hold_values(self, call: Call) -> bool:
        _, inputs = call
        return not self._model._fixed.isdisjoint(inputs)
