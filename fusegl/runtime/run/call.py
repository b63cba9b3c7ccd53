"""The state of one run of an artifact."""

from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from fusegl.artifact import ALARMS, FLAGS, NO_FAILURE, SPOILERS, STATUS, Base, Check
from fusegl.errors import LimitError, Underflow
from fusegl.limits import Limits
from fusegl.runtime.driver import Driver
from fusegl.runtime.objects.pool import Lease

CLEAR_STATUS = np.array([NO_FAILURE * (word == "failed") for word in STATUS], np.int32)


class Rerun(Exception):
    """A fast shader has met a case that only the full one handles."""


class Alarm(Exception):
    """An op may have magnified an underflow, and these shaders can't tell if there was one."""

    def __init__(self, to_track: frozenset[str]) -> None:
        self.to_track = to_track


def _cut_short(limits: Limits) -> LimitError:
    return LimitError(
        f"the driver ends a shader's loops after {limits.loop_iterations:,} iterations, "
        "which the few elements of an invocation share, and those of your GLSL need more. "
        "Split the loop over several calls."
    )


class Call:
    __slots__ = (
        "_driver",
        "_flags",
        "checks",
        "full",
        "iterations",
        "leases",
        "numbers",
        "status",
        "tracked",
    )

    def __init__(
        self,
        driver: Driver,
        leases: dict[int, Lease],
        numbers: Sequence[Any],
        checks: Sequence[Check],
        tracked: frozenset[str] | None,
    ) -> None:
        """`tracked` is as in the artifact; None if the results aren't used, so that no underflow matters."""
        self.leases = leases  # by the numbers of their buffers
        self.numbers = numbers
        self.iterations: dict[int, int] = {}  # of the host's loops, by their depths
        self.full = False  # whether to run the full shaders
        self.status: Lease | None = None
        self._driver, self.checks, self.tracked = driver, checks, tracked
        self._flags: set[str] = set()

    def heed(self, flags: list[str]) -> None:
        """Raises what these flags of a shader, with those before, call for."""
        if "hard_case" in flags:  # the others may come from its wrong values
            raise Rerun
        self._flags.update(flags)
        if flags and self.tracked is not None:
            spoilers = [pair for pair in SPOILERS if pair <= self._flags]
            # `met_gain` may come from a chain's link, which only a twin can judge.
            if any("met_zero" in pair or "dwindled" in self.tracked for pair in spoilers):
                raise Underflow
            if spoilers:
                raise Alarm(self.tracked | {"met_gain", "dwindled"})
            if untracked := ALARMS.intersection(flags) - self.tracked:
                raise Alarm(self.tracked | untracked)
        if "loops_cut" in flags:
            raise _cut_short(self._driver.limits)

    def words(self, numbers: Sequence[int | bytes]) -> bytes:
        """A step's numbers as a shader's uniform, two words each."""
        own = [each if isinstance(each, bytes) else self.numbers[each].tobytes() for each in numbers]
        return b"".join([each.ljust(8, b"\0") for each in own])

    def is_shared(self, lease: Lease) -> bool:
        """A loop's carry may be the very buffer of an argument, or of another carry."""
        return [*self.leases.values()].count(lease) > 1

    def changeable(self, base: Base) -> Lease:
        """The buffer in which to update `base`: its own, or a copy."""
        lease = self.leases[base.buffer]
        if base.is_taken_over and not (base.is_carry and self.is_shared(lease)):
            return lease
        return self._driver.memory.copy(lease, base.nbytes)

    def fail(self, number: int) -> NoReturn:
        check = self.checks[number]
        raise check.error(check.message)

    def clear_status(self) -> None:
        if self._driver.limits.fragment:  # each draw reports for itself
            return
        self.status = self._driver.memory.upload(CLEAR_STATUS)
        self._driver.state.block(0, self.status.buffer, 0, CLEAR_STATUS.nbytes)

    def check_status(self) -> bool:
        """Raises what the kernels so far have reported. Returns whether a loop has run out of fuel."""
        if self.status is None:
            return False
        words = self._driver.memory.read(self.status, CLEAR_STATUS.shape, CLEAR_STATUS.dtype)
        status = dict(zip(STATUS, words.tolist(), strict=True))
        self.heed([flag for flag in FLAGS if status[flag]])
        if status["failed"] != NO_FAILURE:
            self.fail(status["failed"])
        if status["unfinished"]:
            self.clear_status()
        return bool(status["unfinished"])


class Runner(Protocol):
    """A kernel, or a loop of them."""

    def run(self, call: Call) -> None: ...
