"""Answers a test of a loop's index, such as `if n % 100 == 0`, without its value."""

import operator
from typing import Any

import numpy as np

from fusegl.ir.index import Index
from fusegl.trace import recording
from fusegl.trace.recording import IndexTest
from fusegl.trace.tracer import Tracer

_MOST_ITERATIONS = 1 << 24  # for which the answers are worked out


def decided(value: Any) -> bool | None:
    """The truth of a Python int, or of a comparison of two. None if only the device knows.

    If it differs between the iterations of a rolled loop, it is the first one's, and the loop is told.
    """
    if type(value) is not Tracer or not value._weak:
        return None
    relation, difference = value._test or (operator.ne, value._bounds)
    if difference is None:
        return None
    low, high = difference.low, difference.high
    answers = {relation(each, 0) for each in (low, high, min(max(0, low), high))}
    if len(answers) == 1:
        return answers.pop()
    for opened in recording.active().loops:
        if difference.variables == {opened.index} and opened.length <= _MOST_ITERATIONS:
            numbers = {opened.index: np.arange(opened.length)}
            outcomes = relation(difference.substitute(numbers, np.minimum, np.maximum), 0)
            if outcomes.any() != outcomes.all():
                opened.tests.append(IndexTest(outcomes, _period(difference)))
            return bool(outcomes[0])
    return None


def _period(index: Index) -> int:
    """A guess."""
    periods = [1]
    for atom, _ in index.terms:
        if atom.op in "/%":
            periods.append(_period(atom.operands[0]) * atom.operands[1].constant)
    return int(np.lcm.reduce(periods))


def _truth(self: Tracer, otherwise: Any = Tracer.__bool__) -> bool:
    answer = decided(self)
    return otherwise(self) if answer is None else answer


Tracer.__bool__ = _truth  # type: ignore[method-assign]
