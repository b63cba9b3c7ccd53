"""A function or an ONNX model, as it is served."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from fusegl.plan import Plan
from fusegl.report import html, traffic
from fusegl.serve.protocol import VERSION
from fusegl.serve.refusals import Refusal, blaming_the_inputs
from fusegl.serve.signatures import Call, FunctionSignature, OnnxSignature, Port
from fusegl.serve.tensors import Tensors, datatype_of


class ServedModel:
    """`infer` and `report` belong on the worker's thread."""

    def __init__(
        self,
        name: str,
        signature: FunctionSignature | OnnxSignature,
        lower: Callable[..., Plan],
        run: Callable[[Plan, Call], Tensors],
    ) -> None:
        self.name, self.signature = name, signature
        self._lower, self._run = lower, run
        self._needs: WeakKeyDictionary[Plan, int] = WeakKeyDictionary()  # so the plan cache bounds it
        self._latest: Plan | None = None
        self._ports = signature.inputs, signature.outputs

    def infer(self, inputs: Tensors, call: Call, max_memory: int) -> Tensors:
        plan = self._plan(call)
        if (needed := self._needs.get(plan)) is None:
            # The outputs count again, as they leave the device and wait to be sent.
            leaving = sum(node.nbytes for node in plan._simplified.outputs)
            needed = self._needs[plan] = traffic.peak_bytes(plan) + leaving
        if needed > max_memory:
            raise Refusal(f"these inputs need {needed:,} bytes, and --max-memory is {max_memory:,}", 413)
        with blaming_the_inputs(limit_status=503):
            outputs = self._run(plan, call)
        if plan is not self._latest and not self.signature.declared:
            self._ports = _seen(inputs, self.signature.inputs), _seen(outputs, dict.fromkeys(outputs, Port()))
        self._latest = plan
        return outputs

    def report(self) -> bytes:
        plan = self._latest or (self.signature.declared and self._plan(self.signature.declared))
        if not plan:
            raise Refusal(f"{self.name} has no plan until it has answered a request", 409)
        return html.page(plan._data()).encode(errors="backslashreplace")

    def _plan(self, call: Call) -> Plan:
        args, kwargs = call
        with blaming_the_inputs():
            return self._lower(*args, **kwargs)

    def metadata(self) -> dict[str, Any]:
        inputs, outputs = (
            [{"name": name, "datatype": port.datatype, "shape": port.shape} for name, port in ports.items()]
            for ports in self._ports
        )
        head = {"name": self.name, "versions": [VERSION], "platform": self.signature.platform}
        return head | {"inputs": inputs, "outputs": outputs}

    def config(self) -> dict[str, Any]:
        """The same, in the form that Triton's clients read."""
        inputs, outputs = (
            [
                {"name": name, "data_type": f"TYPE_{port.datatype}", "dims": port.shape}
                | ({"optional": True} if port.optional else {})
                for name, port in ports.items()
            ]
            for ports in self._ports
        )
        head = {"name": self.name, "platform": self.signature.platform, "max_batch_size": 0}
        return head | {"input": inputs, "output": outputs}


def _seen(tensors: Tensors, ports: dict[str, Port]) -> dict[str, Port]:
    """With the datatypes and ranks that are known to work."""
    return {
        name: Port(datatype_of(name, tensors[name]), (-1,) * tensors[name].ndim, port.optional)
        if name in tensors
        else port
        for name, port in ports.items()
    }
