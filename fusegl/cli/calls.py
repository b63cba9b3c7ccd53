"""A function's arguments, as a command line gives them."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fusegl.api.jitted import Jitted
from fusegl.api.plan import Plan
from fusegl.cli import values
from fusegl.cli.mistakes import Mistake
from fusegl.cli.models import ModelTarget
from fusegl.cli.pictures import Picture
from fusegl.errors import TraceError
from fusegl.ir.spec import Spec
from fusegl.live.whole.call import Refusal
from fusegl.runtime.device import Device
from fusegl.trace import arguments, trees
from fusegl.trace.arguments import Arguments


@dataclass
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    pictures: list[Picture] = field(default_factory=list)  # those whose pixels are among the arguments

    @classmethod
    def parse(cls, function: Jitted, words: list[str]) -> Self:
        call = cls(function.declared() if isinstance(function, ModelTarget) and not words else (), {})
        for word in words:
            name, equals, value = word.partition("=")
            if not (equals and name.isidentifier()) or os.path.isfile(word):
                call.args += (call._value(word),)
            elif name in call.kwargs:
                raise Mistake(f"{name} is given twice")
            else:
                call.kwargs[name] = call._value(value)
        call._require_fit(function)
        return call

    def _value(self, word: str) -> Any:
        value = values.parse(word)
        if not isinstance(value, Picture):
            return value
        self.pictures.append(value)
        return value.pixels

    def _require_fit(self, function: Jitted) -> None:
        try:
            signature = arguments.signature(function.__wrapped__, follow_wrapped=False)
        except ValueError:  # some built-in functions have none
            return
        try:
            self.to(signature.bind)
        except TypeError as error:
            raise Mistake(f"{function._name}({', '.join(signature.parameters)}): {error}") from None

    def to(self, function: Callable[..., Any]) -> Any:
        return function(*self.args, **self.kwargs)

    @property
    def has_specs(self) -> bool:
        return any(isinstance(value, Spec) for value in (*self.args, *self.kwargs.values()))

    def with_values(self, device: Device) -> Self:
        """With an array for each spec, the same one on every run."""
        random = np.random.default_rng(0)

        def fill(value: Any) -> Any:
            return values.made_up(value, random, device) if isinstance(value, Spec) else value

        return type(self)(*trees.rebuild((self.args, self.kwargs), fill))

    def whole_plan(self, function: Jitted) -> Plan | None:
        """The one that the call would replay. None if it would be live."""
        if isinstance(function, ModelTarget):
            first, is_whole = self.to(function.first_plan)
            return first if is_whole else None
        if function._options.fullgraph:
            plan: Plan = self.to(function.lower)
            return plan
        try:
            arguments = Arguments(function._parameters, self.args, self.kwargs)
        except TraceError:
            return None
        found = function._whole.attempted(arguments, function._device_for(arguments))
        return None if isinstance(found, Refusal) or found[0].trace.doubt else found[0].plan(arguments)

    def written_by(self, function: Jitted, plan: Plan) -> dict[str, Any]:
        """The arguments that a whole plan writes to."""
        arguments = Arguments(function._parameters, self.args, self.kwargs)
        positions = {output.argument for output in plan._trace.outputs}
        names = {name for position, name in enumerate(arguments.array_names) if position in positions}
        return {name: value for name, value in self.by_name(function).items() if name in names}

    def changed_since(self, function: Jitted, digests: dict[str, Any]) -> dict[str, Any]:
        """What a live call has written shows only in the values."""
        now = self.digests(function)
        return {name: value for name, value in self.by_name(function).items() if now[name] != digests[name]}

    def digests(self, function: Jitted) -> dict[str, Any]:
        return {name: trees.describe(value, _digest) for name, value in self.by_name(function).items()}

    def by_name(self, function: Jitted) -> dict[str, Any]:
        return dict(zip(function._parameters.names(len(self.args)), self.args, strict=True)) | self.kwargs


def _digest(leaf: Any) -> Any:
    if not isinstance(leaf, np.ndarray) or leaf.dtype.hasobject:
        return id(leaf)
    return leaf.shape, hashlib.sha256(leaf.ravel().view(np.uint8).data).digest()
