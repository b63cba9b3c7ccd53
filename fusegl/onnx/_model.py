"""A model as a callable."""

import hashlib
import os
import pickle
import threading
from collections import Counter
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Never

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from fusegl.api import recent
from fusegl.api.array import Array, to_device
from fusegl.api.demanded import DemandedPlans
from fusegl.api.device_name import Where, opened, portable
from fusegl.api.explanation import Explanation
from fusegl.api.jitted import Jitted
from fusegl.api.options import chosen
from fusegl.api.plan import Plan
from fusegl.errors import TraceError
from fusegl.ir.spec import Spec
from fusegl.live.queued.breaks import Break
from fusegl.onnx import _fixing, _live, _ops  # noqa: F401
from fusegl.onnx._graph import Graph
from fusegl.onnx._inputs import Declared, checked, declared
from fusegl.onnx._opsets import inlined, opset_of
from fusegl.onnx._registry import NeedsValue, Unsupported, refusal, traced
from fusegl.runtime.device import Device
from fusegl.trace import recording, trees
from fusegl.trace.arguments import Arguments

_SMALL = 16  # elements in a constant that goes into the shaders; a larger one is a weight


def load(path: str | os.PathLike[str], *, device: str | Device | None = None) -> "Model":
    """The model in an `.onnx` file. Its external data must be in the folder of the path or of the file."""
    if isinstance(path, bytes | onnx.ModelProto):
        raise TypeError("load takes the path of an .onnx file as text, not the file's bytes or a ModelProto")
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError(f"{os.fspath(path)} is truncated, or is not an ONNX model") from None
    if not proto.graph.output or not proto.opset_import:
        raise ValueError(
            f"{os.fspath(path)} is truncated, or is not an ONNX model: it has no outputs or no opset"
        )
    return Model(proto, Path(path).stem, device, Path(path))


class _WithWeights(Jitted):
    _runs_plain = False

    def _is_resident(self, arguments: Arguments) -> bool:
        """The weights always are, so only the inputs tell."""
        return bool(_residence(arguments.kwargs))


class Model:
    """Takes its inputs by keyword, and gives a dict of outputs. `inputs` and `outputs` list the names."""

    def __init__(
        self, proto: onnx.ModelProto, name: str, device: str | Device | None, path: Path | None = None
    ) -> None:
        opset, proto = opset_of(proto), inlined(proto)
        problems: dict[str, None] = {}
        self._graph = Graph(proto.graph, opset, path, problems)
        self._declared: dict[str, Declared] = {}
        for value in (*proto.graph.input, *proto.graph.output):
            try:
                self._declared.setdefault(value.name, declared(value.type))
            except Unsupported as error:
                ops = sorted(
                    {node.op_type for node in proto.graph.node if value.name in (*node.input, *node.output)}
                )
                problems[f"{' and '.join(ops) or 'a value'} with {error}"] = None
        if problems:
            raise refusal(list(problems))
        self.inputs = [name for name in self._graph.inputs if name not in self._graph.constants]
        self.outputs = list(self._graph.outputs)
        self._name = name
        self._requested_device: Where = device
        self._weights = [name for name, value in self._graph.constants.items() if value.size > _SMALL]
        self._start()

    def _start(self) -> None:
        graph, weight_names = self._graph, self._weights

        def run(weights: list[Any], _fixed: tuple[Any, ...], /, **inputs: Any) -> Any:
            named = {name: each for name, each in zip(weight_names, weights, strict=True) if each is not None}
            fixed = {name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in _fixed}
            values, waiting = graph.begin(named | inputs | fixed, _fixing.Sources(named, inputs).fix)
            rest = graph.with_only(waiting)
            if not waiting:
                return _outputs(graph, rest.run(values))
            computed = sorted(rest.needs & values.keys() - {*graph.inputs, *graph.constants})
            return _live.unfinished(waiting, {name: values[name] for name in computed})

        run.__name__ = run.__qualname__ = self._name
        self._jitted = _WithWeights(
            run, self._requested_device, "_fixed", chosen(None, fuse=True, fullgraph=True, host_calls=None)
        )
        self._demanded = DemandedPlans(self._name, self._jitted._options, self._jitted._whole.warn_of_lack)
        self._fixed: frozenset[str] = frozenset()  # the inputs and weights whose values the trace needs
        self._uploaded: dict[Device, list[Array]] = {}
        self._lock = threading.Lock()

    def __call__(self, /, *unnamed: Never, **inputs: Any) -> dict[str, Any]:
        if unnamed:
            raise TypeError(f"{self._name} takes its inputs by keyword: {', '.join(self.inputs) or 'none'}")
        if not recording.thread.recording:
            return self._finished(self._retried(self._jitted, inputs), inputs)
        try:  # as a part of the caller's trace
            return _outputs(self._graph, self._graph.run(self._checked(inputs)))
        except NeedsValue:
            raise recording.refuse(
                f"{self._name} draws random numbers, or needs the value of an input for a shape or an axis."
            ) from None

    def _finished(
        self, results: Any, inputs: dict[str, Any], plans: dict[Plan, None] | None = None
    ) -> dict[str, Any]:
        """From what the plan has returned."""
        inputs = self._checked(inputs)
        device = self._device_for(inputs)
        if type(results) is _live.Unfinished:
            given = dict(zip(self._weights, self._on(device), strict=True)) | inputs
            run = self._demanded.runner(lambda: self._device_for(inputs), plans)
            results = dict(zip(self.outputs, _live.finish(self._graph, results, given, run), strict=True))
        placed = partial(to_device, device=device) if _residence(inputs) else np.asarray
        return dict(trees.rebuild(results, lambda leaf: None if leaf is None else placed(leaf)))

    def lower(self, /, **inputs: Any) -> Plan:
        """The whole plan for these inputs, which is not run. A `Spec` may stand for one."""
        plan, breaks = self._first_plan(inputs)
        if breaks:
            raise TraceError(f"{self._name} has no whole plan. {breaks[0].reason} Use explain.")
        return plan

    def explain(self, /, **inputs: Any) -> Explanation:
        """Calls the model once, and says what ran where and why."""
        return self._explained(inputs)[1]

    def _explained(self, inputs: dict[str, Any]) -> tuple[dict[str, Any], Explanation]:
        first, breaks = self._first_plan(inputs)
        plans = {first: None}
        results = self._finished(self._retried(self._jitted, inputs), inputs, plans)
        return results, Explanation(self._name, list(plans), breaks)

    def _first_plan(self, inputs: dict[str, Any]) -> tuple[Plan, list[Break]]:
        """With the operators that have to wait for it."""
        plan: Plan = self._retried(self._jitted.lower, inputs)
        plan._complete = lambda args, kwargs: self._arguments(*args, **kwargs)
        waiting = plan._trace.result.waiting if type(plan._trace.result) is _live.Unfinished else ()
        blamed = Counter(self._graph.blamed(waiting))
        return plan, [Break(line, reason, "", count) for (reason, line), count in blamed.items()]

    def _checked(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return checked(inputs, {name: self._declared[name] for name in self._graph.inputs}, self.inputs)

    def _retried(self, function: Any, inputs: dict[str, Any]) -> Any:
        while True:
            args, kwargs = self._arguments(**inputs)
            try:
                return function(*args, **kwargs)
            except _fixing.Fix as error:
                self._fixed |= error.names

    def _arguments(self, /, **inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        inputs, fixed = self._checked(inputs), []
        uploaded = self._on(self._device_for(inputs))
        for name in [name for name in inputs if name in self._fixed and inputs[name] is not None]:
            if type(inputs[name]) is Spec:
                raise TraceError(f"the input {name!r} decides a shape or an axis, so it must be an array")
            if inputs[name].size > _fixing.LARGEST:
                continue
            value = np.asarray(inputs.pop(name))
            fixed.append((name, value.dtype.str, value.shape, value.tobytes()))
        weights = [
            None if name in self._fixed else each for name, each in zip(self._weights, uploaded, strict=True)
        ]
        return (weights, tuple(fixed)), inputs

    def _device_for(self, inputs: dict[str, Any]) -> Device:
        resident = _residence(inputs)
        return resident if resident and self._requested_device is None else opened(self._requested_device)

    def _on(self, device: Device) -> list[Array]:
        with self._lock:
            if device not in self._uploaded:
                self._uploaded = {each: arrays for each, arrays in self._uploaded.items() if not each.closed}
                self._uploaded[device] = [
                    to_device(self._graph.constants[name], device) for name in self._weights
                ]
            return self._uploaded[device]

    def _state(self) -> dict[str, Any]:
        names = "_graph", "_declared", "inputs", "outputs", "_name", "_weights"
        return {name: getattr(self, name) for name in names} | {
            "_requested_device": portable(self._requested_device)
        }

    @cached_property
    def _digest(self) -> str:
        """A model never changes, so its weights are hashed once, and the hash travels with them."""
        digest = hashlib.sha256()
        pickle.dump(self._state(), SimpleNamespace(write=digest.update), 5)
        return digest.hexdigest()

    def _contents(self) -> str:
        return self._digest

    __dask_tokenize__ = _contents

    def __reduce__(self) -> Any:
        return _revive, (self._digest, self._state())

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    def __deepcopy__(self, memo: Any) -> "Model":
        return self

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}: {self._declared[name]}" for name in self.inputs)
        return f"<Model {self._name}({inputs}) -> {', '.join(self.outputs)}>"


def _revive(digest: str, state: dict[str, Any]) -> Model:
    """A model that arrives again, as with each of Dask's tasks, has its plans and its weights in place."""
    model: Model | None = recent.models.get(digest)
    if model is None:
        model = Model.__new__(Model)
        model.__setstate__(state | {"_digest": digest})
        recent.models.put(digest, model, sum(each.nbytes for each in model._graph.constants.values()))
    return model


def _residence(inputs: dict[str, Any]) -> Device | None:
    return next((leaf.device for leaf in trees.leaves(inputs) if type(leaf) is Array), None)


def _outputs(graph: Graph, results: list[Any]) -> dict[str, Any]:
    """Copies, as an output may be a view of an input or of a weight."""
    copies = trees.rebuild(results, lambda leaf: None if leaf is None else traced(leaf).copy())
    return dict(zip(graph.outputs, copies, strict=True))
