"""Lets a call with a new length, offset or constant run on shaders that are already there."""

import logging
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from fusegl.api.compiled import Compiled, compiled_for
from fusegl.api.options import Options
from fusegl.errors import DeviceError, FuseGLError, LimitError, Redo
from fusegl.fusion.estimate import operations, plain_call_reason, too_small_reason
from fusegl.ir.graph import Graph
from fusegl.limits import SLACK
from fusegl.passes.lengths.outline import Outline, outline
from fusegl.passes.lengths.padding import padded
from fusegl.passes.lengths.template import Binding, Template, TooSpecial
from fusegl.runtime.device import Device, driver_of

_MOST_OUTLINES = 6  # that one template is made from
_HEAVY = 1 << 32  # operations of a call beside which compiling takes no time
_WORK_OF_A_NODE = 1 << 17  # that tracing one is worth
# Calls in a row, and their operations, after which the numbers have stopped varying.
_STEADY_CALLS, _STEADY_WORK, _WORK_OF_A_CALL = 8, 1 << 27, 1 << 17


class Family:
    """A template, compiled."""

    def __init__(self, outlines: list[Outline], like: Compiled) -> None:
        limits = driver_of(like.device).limits
        self.template = Template(outlines, limits.block_bytes - SLACK)
        if limits.fragment and self.template.bounds:  # a draw would cover all of the padding
            raise TooSpecial
        graph = padded(self.template, host_calls=like.options.host_calls and limits.software)
        self.compiled = Compiled(graph, like.name, like.device, like.options)
        arrays = (node for kernel in self.compiled.compilation.kernels for node in kernel._group.writes)
        if self.compiled.lack or (
            self.template.bounds and any(n.nbytes + SLACK > limits.block_bytes for n in arrays)
        ):
            raise TooSpecial
        self.work = operations(self.compiled.traced)  # at its bounds
        self.last_member: int | None = None  # the id of the one that has run last


class Member:
    """One graph that a family's shaders serve. It stands in for a `Compiled`."""

    lack = ""

    def __init__(self, traced: Graph, own: Outline, family: Family, binding: Binding) -> None:
        self.traced, self.outline, self.family, self._binding = traced, own, family, binding
        shared = family.compiled
        self.device, self.name, self.options = shared.device, shared.name, shared.options
        self._shapes = [node.shape for node in traced.outputs]
        work = operations(traced)
        self._share = min(1, work / (self.family.work + 1))
        self.repays_its_trace = work >= _WORK_OF_A_NODE * len(traced.nodes)
        self._patience = max(_STEADY_CALLS, _STEADY_WORK / (work + _WORK_OF_A_CALL))
        self._calls_in_a_row = 0

    @cached_property
    def special(self) -> Compiled:
        """Its own plan, for reports, and for when its numbers have stopped varying."""
        return compiled_for(self.traced, self.name, self.device, self.options, keeps=False)

    @cached_property
    def why_plain(self) -> str:
        limits, shared = driver_of(self.device).limits, self.family.compiled
        return plain_call_reason(self.traced, shared.groups, limits, self._share)

    def run(self, arrays: list[Any], numbers: list[Any], resident: bool) -> list[Any]:
        family, template = self.family, self.family.template
        if self._calls_in_a_row >= self._patience:
            return self.special.run(arrays, numbers, resident)
        self._calls_in_a_row = self._calls_in_a_row + 1 if family.last_member == id(self) else 1
        family.last_member = id(self)
        try:
            return family.compiled.on_device(
                arrays[: template.first_array] + self._binding.arrays,
                numbers[: template.first_number] + self._binding.numbers,
                resident,
                self._shapes,
            )
        except (DeviceError, LimitError):
            raise
        except (Redo, FuseGLError, IndexError, ValueError, ArithmeticError):
            pass  # nothing has changed, and its own plan knows what to do, or what to say
        return self.special.run(arrays, numbers, resident)


def prepared(
    traced: Graph,
    name: str,
    device: Device,
    options: Options,
    earlier: Iterable[Compiled | Member],
    *,
    keeps: bool,
    may_be_plain: bool,
) -> Compiled | Member:
    """`earlier` are the function's other plans, the newest last."""
    if may_be_plain and too_small_reason(traced, driver_of(device).limits):
        return compiled_for(traced, name, device, options, keeps=keeps)
    others = [each for each in earlier if (each.device, each.name, each.options) == (device, name, options)]
    kin: list[Compiled | Member] = []
    if others and options.fuse and operations(traced) < _HEAVY:
        own = outline(traced)
        kin = [each for each in others[-64:] if each.outline.form == own.form]
    families = list(dict.fromkeys(each.family for each in reversed(kin) if isinstance(each, Member)))
    is_new = bool(kin) and all(
        each.outline.numbers != own.numbers for each in kin if isinstance(each, Compiled)
    )
    for family in families if is_new else ():
        if binding := family.template.bind(own):
            return Member(traced, own, family, binding)
    compiled = compiled_for(traced, name, device, options, keeps=keeps)
    if may_be_plain and compiled.why_plain:
        return compiled
    if not is_new or compiled.lack or not (compiled.needs_new_shaders() or compiled.expands_much):
        return compiled.completed()
    history = families[0].template.outlines if families else [kin[-1].outline]
    try:
        family = Family([*history[1 - _MOST_OUTLINES :], own], compiled)
    except (TooSpecial, LimitError):
        return compiled
    logging.getLogger("fusegl").debug("%s now takes the lengths and numbers that vary at run time", name)
    binding = family.template.bind(own)
    return Member(traced, own, family, binding) if binding else compiled
