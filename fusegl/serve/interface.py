"""What a model takes and gives, as plain data: all that the server's own process knows of it."""

from collections.abc import Collection
from typing import Any

import numpy as np

from fusegl.serve.protocol import JSON_LENGTH, VERSION
from fusegl.serve.refusals import Refusal
from fusegl.serve.tensors import Port, Tensors, datatype_of

Ports = dict[str, Port]


class Interface:
    def __init__(self, platform: str, inputs: Ports, outputs: Ports | None, takes_others: bool) -> None:
        """`outputs` is None for a function, as only a trace tells."""
        self.inputs = inputs
        self._platform, self._takes_others, self._is_declared = platform, takes_others, outputs is not None
        self._shown = inputs, outputs or {}

    def check(self, names: Collection[str]) -> None:
        listed = f"Its inputs are {', '.join(self.inputs) or 'none'}"
        others = [name for name in names if name not in self.inputs]
        if others and not self._takes_others:
            raise Refusal(f"the model has no input {others[0]!r}. {listed}")
        if missing := [name for name, port in self.inputs.items() if not (port.optional or name in names)]:
            raise Refusal(f"the model's input {missing[0]!r} is missing. {listed}")

    def raw_input(self) -> tuple[str, Port]:
        """The input that a raw binary request fills."""
        raw = f"a raw binary request ({JSON_LENGTH}: 0)"
        names = [name for name, port in self.inputs.items() if not port.optional] or list(self.inputs)
        if len(names) != 1:
            raise Refusal(f"{raw} is for a model with one input, and this has {len(names)}")
        (name,) = names
        # Not as the metadata shows it: another client's request must not change what these bytes mean.
        return name, self.inputs[name]

    def shows_raw_input(self) -> bool:
        """Whether the metadata shows it as it is read."""
        try:
            name, port = self.raw_input()
        except Refusal:
            return True
        shown = self._shown[0][name]
        return shown.datatype == port.datatype and len(shown.shape) <= max(len(port.shape), 1)

    def learn(self, inputs: Tensors, outputs: Ports) -> None:
        """Notes the datatypes and ranks that are known to work."""
        # With **kwargs, the outputs may be named after one client's inputs.
        if not self._is_declared and inputs.keys() <= self.inputs.keys():
            seen = {
                name: port_of(name, array)._replace(optional=self.inputs[name].optional)
                for name, array in inputs.items()
            }
            self._shown = self.inputs | seen, outputs

    def metadata(self, model: str) -> dict[str, Any]:
        inputs, outputs = (
            [{"name": name, "datatype": port.datatype, "shape": port.shape} for name, port in ports.items()]
            for ports in self._shown
        )
        head = {"name": model, "versions": [VERSION], "platform": self._platform}
        return head | {"inputs": inputs, "outputs": outputs}

    def config(self, model: str) -> dict[str, Any]:
        """The same, in the form that Triton's clients read."""
        inputs, outputs = (
            [
                {"name": name, "data_type": f"TYPE_{port.datatype}", "dims": port.shape}
                | ({"optional": True} if port.optional else {})
                for name, port in ports.items()
            ]
            for ports in self._shown
        )
        head = {"name": model, "platform": self._platform, "max_batch_size": 0}
        return head | {"input": inputs, "output": outputs}


def port_of(name: str, array: np.ndarray) -> Port:
    return Port(datatype_of(name, array), (-1,) * array.ndim)
