"""Which loops a trace rolls. Each failed trace changes that for the next."""

from collections.abc import Hashable
from typing import NamedTuple

from fusegl.errors import TraceError
from fusegl.ir.line import Line
from fusegl.trace.tracer import CANT_BRANCH

LONG = 16  # iterations from which a loop is rolled; shorter ones fuse better if they are unrolled
_SHORT, _VERY_LONG = 4, 65


class Failure(NamedTuple):
    """Why a loop can't be rolled, while these loops around it are."""

    line: Line | None
    reason: str
    within: tuple[Hashable, ...]


class Choices:
    """A site is one loop in the source."""

    def __init__(self, rolls: bool) -> None:
        self.failures: dict[Hashable, Failure] = {}
        self._rolls, self._shortest = rolls, LONG
        self.is_committed = False
        self._appending: set[Hashable] = set()
        self.peeled: set[Hashable] = set()  # the sites whose first and last iterations are traced apart
        self.start()

    def start(self) -> None:
        self.open: list[Hashable] = []  # the sites whose bodies are being traced, the outermost first
        self.rolled: list[int] = []  # the lengths of the loops so far
        self._longest_unrolled = 0
        self.may_be_at_fault = True  # False while a transformation is at work, whose errors are its own

    def commit(self) -> None:
        """There can be no other trace. So no more loops are rolled, as that may take several."""
        self.is_committed, self._rolls = True, False

    def rolls(self, site: Hashable, length: int | None) -> bool:
        """None is a length at which it should be rolled in any case."""
        if not self._rolls or site in self.failures:
            return False
        if length is None or length >= self._shortest:
            return True
        self._longest_unrolled = max(self._longest_unrolled, length)
        return False

    def note_appended_array(self) -> None:
        self._appending.add(self.open[-1])

    @property
    def has_rolled(self) -> bool:
        return bool(self.open or self.rolled)

    @property
    def could_roll_more(self) -> bool:
        """Whether shorter loops have been unrolled, which together may be too long."""
        return not self.is_committed and self._longest_unrolled >= _SHORT and self._shortest == LONG

    def learn(self, error: Exception, is_too_long: bool, insists: bool) -> bool:
        """Returns whether another trace may do better."""
        if self.is_committed or not self.may_be_at_fault:
            return False
        if is_too_long and self.could_roll_more:
            self._shortest = _SHORT
            return True
        if self.open:
            self._blame(error)
            return True
        is_branch = str(error).startswith(CANT_BRANCH)  # which only a rolled loop can
        if insists and is_branch and self._longest_unrolled and self._shortest == LONG:
            self._shortest = 2
            return True
        if is_too_long or not self.rolled:
            return False
        # What comes after a loop may have needed an array that it has appended, or a value from it.
        if not self._appending <= self.peeled:
            self.peeled |= self._appending
        elif min(self.rolled) < _VERY_LONG and self._shortest < _VERY_LONG:
            self._shortest = _VERY_LONG
        else:
            self._rolls = False
            self.failures[None] = _failure(error, ())
        return True

    def _blame(self, error: Exception) -> None:
        """The innermost loop. Those inside it get another chance, as its index may have been their fault."""
        *outer, site = self.open
        self.failures = {each: why for each, why in self.failures.items() if site not in why.within}
        self.failures[site] = _failure(error, tuple(outer))


def _failure(error: Exception, within: tuple[Hashable, ...]) -> Failure:
    reason = str(error).partition("\n")[0].partition(". ")[0].removesuffix(".")
    return Failure(error.line if isinstance(error, TraceError) else None, reason, within)
