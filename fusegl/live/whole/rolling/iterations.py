"""Gives a `for` loop its items: stand-ins for the stretches that are rolled, and real ones for the rest."""

import sys
from collections.abc import Callable, Generator, Hashable, Iterator
from itertools import pairwise
from types import CellType
from typing import Any

import numpy as np

from fusegl.live.whole.rolling.choices import LONG, Choices
from fusegl.live.whole.rolling.sources import Source
from fusegl.live.whole.rolling.state import State
from fusegl.live.whole.rolling.trial import Findings, Trial, Unsettled
from fusegl.trace import recording, storage
from fusegl.trace.recording import IndexTest, refuse

Body = Callable[[Any], Iterator[Any]]  # from an iteration's number, to the items that it takes

_MOST_PEELED, _MOST_TRIALS, _MOST_CUTS = 3, 8, 8


class Iterations:
    def __init__(self, site: Hashable, cells: list[CellType], temporaries: list[CellType]) -> None:
        """`cells` hold the variables that the body names."""
        self._site, self._cells, self._temporaries = site, cells, temporaries
        self._recording = recording.active()
        self._choices: Choices = self._recording.choices

    def over(self, source: Source) -> Iterator[Any]:
        def body(number: Any) -> Iterator[Any]:
            self._recording.spend(1)
            yield source.item(number)

        if type(source.length) is int and source.length > 2 and (self._site, 0) in self._choices.peeled:
            yield from body(0)
            yield from self._stretch(body, 1, source.length - 2, 0)
            yield from body(source.length - 1)
        elif type(source.length) is int:
            yield from self._stretch(body, 0, source.length, 0)
        elif not self._choices.rolls((self._site, 0), None):
            yield from source.items()
        elif unsettled := (yield from self._rolled(body, source.length, 0, None)):
            raise self._refusal(unsettled, 0)

    def _stretch(
        self, body: Body, start: Any, length: int, level: int, is_rest: bool = False
    ) -> Iterator[Any]:
        """Above level 0, each iteration is a whole period of the level below.

        What is left after the last period is rolled however short it is, so as to share their shaders.
        """
        peeled, since = 0, None
        while length > 1 and self._choices.rolls((self._site, level), None if level or is_rest else length):
            unsettled = yield from self._rolled(_shifted(body, start), length, level, since)
            if not unsettled:
                return
            if unsettled.tests:
                yield from self._split(unsettled.tests, body, start, length, level, is_rest)
                return
            if peeled == _MOST_PEELED:
                raise self._refusal(unsettled, level)
            # The first iteration often differs: it binds a variable, or makes an array of a number.
            peeled, since = peeled + 1, since or next(storage.clock)
            yield from body(start)
            start, length = start + 1, length - 1
        for number in range(length):
            yield from body(start + number)

    def _split(
        self, tests: list[IndexTest], body: Body, start: Any, length: int, level: int, is_rest: bool
    ) -> Iterator[Any]:
        """Into stretches whose iterations all take the same way. Those that repeat are rolled in turn."""
        test = min(tests, key=lambda each: (each.repeats, -each.period))
        if test.repeats:
            count, period = length // test.period, test.period

            def periods(number: Any) -> Iterator[Any]:
                return self._stretch(body, start + number * period, period, level)

            yield from self._stretch(periods, 0, count, level + 1)
            yield from self._stretch(body, start + count * period, length % period, level, period > LONG)
            return
        cuts = (np.flatnonzero(np.diff(test.outcomes)) + 1).tolist()
        if len(cuts) > _MOST_CUTS:
            raise self._refusal(Unsettled("A test of the loop's index follows no simple pattern."), level)
        for first, end in pairwise([0, *cuts, length]):
            yield from self._stretch(body, start + first, end - first, level, is_rest)

    def _rolled(
        self, body: Body, length: Any, level: int, since: int | None
    ) -> Generator[Any, None, Unsettled | None]:
        """Traces the body until that shows nothing new. If it is unsettled, all is left as it was."""
        choices = self._choices
        choices.open.append((self._site, level))
        for cell in self._temporaries:
            State.unbind(cell)
        entry, findings = State(self._cells, self._recording.outside), Findings()
        unsettled = None
        for _ in range(_MOST_TRIALS):
            trial = Trial(self._cells, entry, findings, length, since)
            yield from body(trial.index)
            if choices.open[-1] != (self._site, level):
                raise refuse("An error has left a rolled loop.")
            unsettled = trial.end()
            if not (unsettled and unsettled.has_learned):
                break
        choices.open.pop()
        if not unsettled:
            choices.rolled.append(length if type(length) is int else sys.maxsize)
        return unsettled

    def _refusal(self, unsettled: Unsettled, level: int) -> Exception:
        self._choices.open.append((self._site, level))  # so that it gets the blame
        return refuse(unsettled.reason)


def _shifted(body: Body, start: Any) -> Body:
    return lambda number: body(start + number)
