"""Functions and ONNX models, as they are served. All this runs in the worker process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fusegl.api.explanation import Explanation
from fusegl.api.jitted import Jitted
from fusegl.api.plan import Plan
from fusegl.api.whole_plans import Found
from fusegl.errors import LimitError
from fusegl.ir.line import Line
from fusegl.live.queued.breaks import Break
from fusegl.report import html, traffic
from fusegl.serve import ceiling, protocol
from fusegl.serve.blame import cause_of
from fusegl.serve.interface import Interface, Ports, port_of
from fusegl.serve.refusals import Refusal, logged
from fusegl.serve.restarts.reads import Changed
from fusegl.serve.signatures import Call, FunctionSignature, OnnxSignature
from fusegl.serve.tensors import Tensors
from fusegl.trace.arguments import Arguments

# Names the outputs, given the call, what it returned, and its whole plan if it had one.
Namer = Callable[[Call, Any, Plan | None], Tensors]

_NO_PLANS = (
    "These are the breaks that requests have met. "
    "The plans between them, and how often each ran, are left out, as they may show a request's values."
)


class ServedModel:
    """One that is always a whole plan."""

    def __init__(
        self, signature: FunctionSignature | OnnxSignature, function: Any, named: Namer, max_memory: int
    ) -> None:
        self.signature = signature
        self._function, self._named, self._max_memory = function, named, max_memory
        self._needs: WeakKeyDictionary[Plan, int] = WeakKeyDictionary()  # so the plan cache bounds it
        self._reported: Plan | None = None

    def infer(self, inputs: Tensors) -> Tensors:
        args, kwargs = call = self.signature.bind(inputs)
        plan = self._plan(call)
        self._admit(plan)
        with self.signature.blame.on_the_inputs(limit_status=503):
            outputs = self._named(call, self._function(*args, **kwargs), plan)
        if not self.signature.may_hold_values(call):
            self._reported = plan
        return outputs

    def may_list(self, output: str) -> bool:
        """Whether the metadata may show this output of the last request."""
        return True

    def _admit(self, plan: Plan) -> None:
        if plan not in self._needs:
            # The outputs count again, as they leave the device and wait to be sent.
            leaving = sum(node.nbytes for node in plan._simplified.outputs)
            self._needs[plan] = traffic.peak_bytes(plan) + leaving
        self._require_room(self._needs[plan])

    def _require_room(self, needed: int) -> None:
        if needed > self._max_memory:
            raise Refusal(
                f"these inputs need {needed:,} bytes, and --max-memory is {self._max_memory:,}", 413
            )

    @contextmanager
    def _under_the_ceiling(self) -> Iterator[None]:
        with self.signature.blame.on_the_inputs():
            try:
                with ceiling.growing_by(self._max_memory):
                    yield
            except MemoryError:
                raise Refusal(
                    f"these inputs need more than --max-memory, which is {self._max_memory:,}", 413
                ) from None

    def report(self) -> str:
        plan = self._reported or (self.signature.declared and self._plan(self.signature.declared))
        if not plan:
            raise Refusal("there is no plan until a request whose inputs are all arrays is answered", 409)
        return html.page(plan._data())

    def _plan(self, call: Call) -> Plan:
        args, kwargs = call
        with self.signature.blame.on_the_inputs():
            plan: Plan = self._function.lower(*args, **kwargs)
        return plan


class ServedOnnx(ServedModel):
    """If its shapes depend on its data, its first plan is judged, and it works under a ceiling."""

    def infer(self, inputs: Tensors) -> Tensors:
        call = self.signature.bind(inputs)
        plan, is_whole = self._first_plan(call)
        if is_whole:
            return super().infer(inputs)
        self._admit(plan)
        with self._under_the_ceiling():
            outputs = self._named(call, self._function(**call[1]), None)
        self._require_room(sum(array.nbytes for array in outputs.values()))
        if not self.signature.may_hold_values(call):
            self._reported = plan
        return outputs

    def _plan(self, call: Call) -> Plan:
        return self._first_plan(call)[0]

    def _first_plan(self, call: Call) -> tuple[Plan, bool]:
        args, kwargs = call
        with self.signature.blame.on_the_inputs():
            found: tuple[Plan, bool] = self._function.first_plan(*args, **kwargs)
        return found


class ServedFunction(ServedModel):
    """One that may be live. What it needs is then not known beforehand, so it works under a ceiling."""

    def __init__(self, signature: FunctionSignature, function: Jitted, named: Namer, max_memory: int) -> None:
        super().__init__(signature, _Admitted(function, self._admit), named, max_memory)
        self._is_public, self._was_live = signature.is_public, False
        self._breaks: dict[Line | None, Break] = {}

    def infer(self, inputs: Tensors) -> Tensors:
        call = self.signature.bind(inputs)
        self._function.has_run_a_plan = False
        with self._under_the_ceiling():
            returned, explanation = self._function._explained(*call)
            self._was_live = bool(explanation.breaks)
            outputs = self._named(call, returned, None if self._was_live else explanation.plans[0])
        self._require_room(sum(array.nbytes for array in outputs.values()))
        if self._was_live and len(outputs) > protocol.MOST_TENSORS:
            raise Refusal(f"these inputs give more than {protocol.MOST_TENSORS:,} outputs", 413)
        if not self.signature.may_hold_values(call):
            self._note(explanation)
        return outputs

    def may_list(self, output: str) -> bool:
        return not self._was_live or self._is_public(output)

    def _note(self, explanation: Explanation) -> None:
        if not explanation.breaks:
            self._reported = explanation.plans[0]
        elif not self._function.has_run_a_plan:  # else a check has failed, whose message may quote a value
            self._reported = None
            self._breaks |= {each.line: replace(each, count=1) for each in explanation.breaks}

    def report(self) -> str:
        if self._reported or not self._breaks:
            return super().report()
        breaks = sorted(self._breaks.values(), key=lambda each: each.line or ())
        data = Explanation(self._function._name, [], breaks)._data()
        return html.explanation_page(data | {"note": _NO_PLANS})


class _Admitted(Jitted):
    """The same function, but a whole plan is judged before it runs, and then needs no ceiling."""

    has_run_a_plan = False

    def __init__(self, function: Jitted, admit: Callable[[Plan], None]) -> None:
        super().__init__(
            function.__wrapped__, function._requested_device, function._parameters.static, function._options
        )
        self._admit = admit

    def _run(self, found: Found, arguments: Arguments, plans: dict[Plan, None] | None) -> Any:
        if found[0].why_plain:  # NumPy's temporaries aren't the plan's, so the ceiling stays
            return super()._run(found, arguments, plans)
        self._admit(found[0].plan(arguments))
        self.has_run_a_plan = True
        try:
            with ceiling.growing_by(None):
                return super()._run(found, arguments, plans)
        except (LimitError, MemoryError) as error:
            raise Refusal(cause_of(error), 503) from None


class Models:
    """Its methods are the worker's jobs."""

    def __init__(self, models: dict[str, ServedModel], lost: dict[str, str]) -> None:
        """`lost` says why each of the others, which an earlier worker had, can't be loaded."""
        self._models, self.lost = models, lost

    def interfaces(self) -> dict[str, Interface]:
        return {name: model.signature.interface for name, model in self._models.items()}

    def infer(self, model: str, request: protocol.Inference, inputs: Tensors) -> tuple[Tensors, Ports]:
        """The outputs that were asked for, and the kinds of those that any client may know of."""
        served = self._model(model)
        try:
            outputs = served.infer(inputs)
        except Changed as change:  # in a module that the function imports when it is called
            raise _unavailable(model, str(change)) from None
        ports = {name: port_of(name, array) for name, array in outputs.items()}
        ports = {name: port for name, port in ports.items() if served.may_list(name)}
        chosen = protocol.choose(request, outputs)
        return {name: np.asarray(outputs[name], order="C") for name in chosen}, ports

    def report(self, model: str) -> np.ndarray:
        return np.frombuffer(self._model(model).report().encode(errors="backslashreplace"), np.uint8)

    def _model(self, name: str) -> ServedModel:
        if name in self.lost:
            raise _unavailable(name, self.lost[name])
        return self._models[name]


def _unavailable(model: str, why: str) -> Refusal:
    cause = f"{model} can't be loaded as it was at the start, so the server must be restarted"
    return logged(f"{model} is not served: {why}", cause=cause, status=503)
