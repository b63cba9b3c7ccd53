"""Runs one host call."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.artifact import GAIN, HostStep, Layout
from fusegl.runtime.driver import Driver
from fusegl.runtime.run.call import Call
from fusegl.runtime.run.routines import ROUTINES


class HostCaller:
    def __init__(self, step: HostStep, driver: Driver) -> None:
        self._step, self._memory, self._routine = step, driver.memory, ROUTINES[step.routine.name]

    def run(self, call: Call) -> None:
        step, memory, leases = self._step, self._memory, call.leases
        memory.finish()
        sources = [memory.on_host(leases[each.buffer], each.nbytes) for each in step.reads]
        lease = leases[step.write.buffer] = memory.allocate(step.write.nbytes)
        with memory.filling(lease, step.write.nbytes) as target, np.errstate(all="ignore"):
            arrays = zip((*sources, target), (*step.reads, step.write), step.layouts, strict=True)
            *operands, out = (_view(data, each.dtype, layout, call.numbers) for data, each, layout in arrays)
            self._routine(out, *operands, *step.routine.options)
            has_gain = any(_is_huge(operands[position]) for position in step.factors)
            has_gain = has_gain or (step.is_link and _is_small(out))
        if has_gain:
            call.heed(["met_gain"])
        for buffer in step.frees:
            del leases[buffer]


def _is_huge(factor: np.ndarray) -> bool:
    return bool(
        np.fmax.reduce(factor, None, initial=0) > GAIN or np.fmin.reduce(factor, None, initial=0) < -GAIN
    )


def _is_small(link: np.ndarray) -> bool:
    return bool(np.fmin.reduce(np.abs(link), None, initial=1) < np.sqrt(np.finfo(link.dtype).tiny))


def _view(data: np.ndarray, dtype: np.dtype, layout: Layout, numbers: Sequence[Any]) -> np.ndarray:
    shape = list(layout.shape)
    for axis, number in layout.lengths:
        shape[axis] = int(numbers[number])
    return np.ndarray(shape, dtype, data, layout.offset, layout.strides)
