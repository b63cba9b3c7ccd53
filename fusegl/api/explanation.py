"""What one call ran where, and why."""

import copy
import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.api.array import Array
from fusegl.api.plan import Plan
from fusegl.fusion.estimate import LARGE
from fusegl.live.queued.breaks import Break
from fusegl.live.whole.call import Refusal
from fusegl.report import dot, explanation, files, html
from fusegl.report.model import Data, line_data
from fusegl.trace import trees

_NO_SHADER = (
    f"No shader ran: NumPy did all the work. It does where arrays are small (under {LARGE:,} elements), "
    "where an op has no shader or is faster without, as a matrix product or a sort is on a software "
    "renderer, and where there is too little to fuse."
)


@dataclass(repr=False)
class Explanation:
    """`plans` ran, in this order. Without `breaks`, the function is one whole plan.

    A break has the user's `line`, a `reason`, a `remedy` and its `count` in this call.
    `str(explanation)` shows it all.
    """

    _name: str
    plans: list[Plan]
    breaks: list[Break]

    def __repr__(self) -> str:
        return f"<Explanation of {self._name}: {explanation.summary(len(self.breaks), len(self.plans))}>"

    def __str__(self) -> str:
        return self._text(glsl=True)

    def _text(self, *, glsl: bool) -> str:
        return explanation.text(self._data(), (plan._text(glsl=glsl) for plan in self.plans))

    def _data(self) -> Data:
        breaks = [vars(each) | {"line": line_data(each.line)} for each in self.breaks]
        plans = [plan._data() for plan in self.plans]
        has_shaders = any(not kernel.on_host for plan in self.plans for kernel in plan.kernels)
        return explanation.model(self._name, breaks, plans, "" if has_shaders else _NO_SHADER)

    def _repr_html_(self) -> str:
        return html.embedded_explanation(self._data())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.txt`, `.json`, `.dot` or `.html` file."""
        files.save_report(path, "an explanation", self._rendered)

    def _rendered(self, suffix: str) -> str:
        writers = {
            ".json": lambda data: json.dumps(data, indent=1),
            ".dot": dot.explanation_dot,
            ".html": html.explanation_page,
        }
        return str(self) if suffix == ".txt" else writers[suffix](self._data())


def with_refusal(breaks: list[Break], refusal: Refusal) -> list[Break]:
    """Why there is no whole plan comes first, unless a break at that line says it."""
    if not refusal.hooking and any(each.line == refusal.line for each in breaks):
        return breaks
    reason, _, remedy = refusal.message.partition(". ")
    return [Break(refusal.line, reason.removesuffix(".") + ".", remedy), *breaks]


def with_copied_arrays(value: Any, memo: dict[int, Any]) -> Any:
    """An argument without arrays stays the same object, so that the call's changes to it show."""

    def copied(leaf: Any) -> Any:
        return copy.deepcopy(leaf, memo) if isinstance(leaf, np.ndarray | Array) else leaf

    has_arrays = any(isinstance(leaf, np.ndarray | Array) for leaf in trees.leaves(value))
    return trees.rebuild(value, copied) if has_arrays else value
