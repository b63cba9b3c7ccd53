"""The state of one run of a plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.backends.device import Device
from fusegl.backends.memory import Lease
from fusegl.codegen.plan import NO_FAILURE
from fusegl.errors import LimitError
from fusegl.ir.graph import Node

_CLEAR_STATUS = np.array([0, 0, NO_FAILURE, 0], np.int32)  # rerun, loops_cut, failed, unfinished


class Rerun(Exception):
    """A quick shader has met a case that only the full one handles."""


class Call:
    __slots__ = ("_checks", "_device", "full", "leases", "numbers", "passes", "status")

    def __init__(
        self, device: Device, leases: dict[int, Lease], numbers: Sequence[Any], checks: list[Node]
    ) -> None:
        self.leases = leases  # by the ids of their nodes
        self.numbers = numbers
        self.passes: dict[int, int] = {}  # of the host's loops, by their depths
        self.full = False  # whether to run the full shaders
        self.status: Lease | None = None
        self._device, self._checks = device, checks

    def is_shared(self, lease: Lease) -> bool:
        """A loop's carry may be the very buffer of an argument, or of another carry."""
        return [*self.leases.values()].count(lease) > 1

    def clear_status(self) -> None:
        self.status = self._device._memory.upload(_CLEAR_STATUS)
        self._device._state.block(0, self.status.buffer, 0, _CLEAR_STATUS.nbytes)

    def is_unfinished(self) -> bool:
        """Whether a shader's loop has run out of fuel. Raises what else the kernels so far have reported."""
        if self.status is None:
            return False
        words = self._device._memory.read(self.status, _CLEAR_STATUS.shape, _CLEAR_STATUS.dtype)
        rerun, loops_cut, failed, unfinished = words.tolist()
        if rerun:
            raise Rerun
        if loops_cut:
            raise LimitError(
                f"the driver ends a shader's loops after {self._device._limits.loop_passes:,} passes, "
                "and those of your GLSL need more. Split the loop over several calls."
            )
        if failed != NO_FAILURE:
            error, message = self._checks[failed].attr
            raise error(f"{message}\n  at {self._checks[failed].line}")
        if unfinished:
            self.clear_status()
        return bool(unfinished)
