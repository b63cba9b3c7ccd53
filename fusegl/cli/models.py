"""An ONNX model as a command's target."""

import warnings
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fusegl.api.explanation import Explanation
from fusegl.api.options import Options
from fusegl.api.plan import Plan
from fusegl.cli.mistakes import Mistake, failing_to
from fusegl.ir import dtypes
from fusegl.ir.spec import Spec
from fusegl.runtime.device import Device
from fusegl.trace import trees
from fusegl.trace.arguments import Parameters


class ModelTarget:
    """Acts as a jitted function whose parameters are the model's inputs."""

    _options = Options()

    def __init__(self, path: str, device: str | None) -> None:
        try:
            from fusegl.onnx import load
        except ModuleNotFoundError:
            raise Mistake('ONNX models need the extra "onnx": pip install ".[onnx]"') from None
        with failing_to(f"load {path}"):
            self._model = load(path, device=device)
        self._path, self._name = path, self._model._name
        self._parameters = Parameters(self.__wrapped__, ())
        self._parameters.positional = self._model.inputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._model(**self._inputs(args, kwargs))

    def _explained(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Explanation]:
        found = self._model._explained(self._inputs(args, kwargs))
        self.first_plan(*args, **kwargs)  # which makes that plan take the command's arguments again
        return found

    def _own_device(self) -> Device:
        return self._model._device_for({})

    def __wrapped__(self, /, *args: Any, **kwargs: Any) -> Any:
        """What `--check` compares with."""
        checked = self._model._checked(self._inputs(args, kwargs))
        given = {name: each for name, each in checked.items() if each is not None}
        inputs = trees.rebuild(given, lambda each: np.asarray(each, dtypes.native(each.dtype)))
        results = (self._session or self._reference).run(None, inputs)
        return dict(zip(self._model.outputs, results, strict=True))

    @property
    def baseline(self) -> str:
        return "onnxruntime" if self._session else "onnx.reference"

    @cached_property
    def _session(self) -> Any:
        """None if onnxruntime isn't installed, or can't run this model."""
        if not find_spec("onnxruntime"):
            return None
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # it would print its errors as well as raise them
        try:
            return onnxruntime.InferenceSession(self._path, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no base class of their own
            warnings.warn(f"onnxruntime can't run {self._path}: {error}", stacklevel=1)
            return None

    @cached_property
    def _reference(self) -> Any:
        """ONNX's own implementation in NumPy, which is slow."""
        from onnx.reference import ReferenceEvaluator

        from fusegl.onnx._tensors import with_its_data

        return ReferenceEvaluator(with_its_data(Path(self._path)))

    def first_plan(self, /, *args: Any, **kwargs: Any) -> tuple[Plan, bool]:
        """And whether it is the whole model."""
        plan, breaks = self._model._first_plan(self._inputs(args, kwargs))
        plan._complete = lambda args, kwargs: self._model._arguments(**self._inputs(args, kwargs))
        return plan, not breaks

    def declared(self) -> tuple[Any, ...]:
        """Its inputs as the file gives them, with 1 for each dynamic axis, and for a sequence's length."""
        found: list[Any] = []
        for kind in (self._model._declared[name] for name in self._model.inputs):
            spec = Spec([n if type(n) is int else 1 for n in kind.shape or ()], kind.dtype or "float32")
            found.append([spec] if kind.is_sequence else spec)
        return tuple(found)

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if len(args) == 1 and isinstance(args[0], dict):  # an .npz, which may hold text too
            return {name: each for name, each in args[0].items() if isinstance(each, np.ndarray)} | kwargs
        names = self._model.inputs
        if len(args) > len(names) or not kwargs.keys().isdisjoint(names[: len(args)]):
            raise Mistake(
                f"{self._name} takes each of {', '.join(names) or 'no inputs'} once, and was given more"
            )
        return dict(zip(names, args, strict=False)) | kwargs
