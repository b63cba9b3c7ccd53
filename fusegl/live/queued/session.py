"""One live call: decides which ops wait in the queue, and flushes it."""

import math
import operator
import threading
import warnings
from functools import partial
from types import FunctionType
from typing import Any, Protocol

import numpy as np

from fusegl import progress
from fusegl.fusion.estimate import LARGE, VERY_LARGE
from fusegl.live.backoff import Backoff
from fusegl.live.floating_point import faults_always_warn, faults_raise
from fusegl.live.hooks import Thunk, given
from fusegl.live.members import Origin, name_of, origin
from fusegl.live.queued.breaks import Break, Cause
from fusegl.live.queued.operands import Operands, Unqueueable
from fusegl.live.queued.queue import Queue
from fusegl.live.queued.rules import Effect, Method, Rule, rule_for
from fusegl.live.queued.stretch import Stretch
from fusegl.runtime import interrupts
from fusegl.runtime.run import crew
from fusegl.trace.lines import innermost_line
from fusegl.trace.registry import scipy_definition

_MOST_OPS = 512
_PATIENCE = 16
_POWERS = (operator.pow, operator.ipow, np.power, np.float_power)  # a known exponent has faster shaders


class Runner(Protocol):
    """Runs stretches on a device."""

    host_calls: bool  # whether NumPy may do what has a shader
    is_software: bool
    queueing: Backoff  # whether ops of a middling size have been worth it
    breaks: dict[Any, Break] | None  # by line and reason, if they are wanted

    def run(
        self,
        stretch: Stretch,
        arrays: list[np.ndarray],
        floats: list[float],
        targets: list[np.ndarray],
        work: int,
        is_last: bool,
    ) -> bool:
        """False if it leaves the work to the host, and has changed nothing."""


class _Thread(threading.local):
    session: "Session | None" = None


thread = _Thread()


class Session:
    def __init__(self, runner: Runner, package: str, hooking: Backoff) -> None:
        """`hooking` is rewarded if shaders run."""
        self.runner, self._package, self._hooking = runner, package, hooking
        self.queue = Queue()
        self._idle: dict[Any, Backoff] = {}  # the loops and functions that have run since an op was queued
        self._filters = warnings.filters  # `catch_warnings` replaces them
        self._is_eager = False  # nothing may be queued any more
        self.least_size = least_size(runner.queueing) if runner.host_calls else 1

    def __enter__(self) -> None:
        self._outer, thread.session = thread.session, self

    def __exit__(self, *exception: Any) -> None:
        try:
            self.flush(None)
        finally:
            thread.session = self._outer

    def is_watching(self, code: Any) -> bool:
        """A loop or function that keeps queueing nothing goes on without hooks, but for a rare look."""
        if code not in self._idle:
            self._idle[code] = Backoff(_PATIENCE)
        return self._idle[code].allows() or not self.runner.host_calls

    def is_own(self, function: FunctionType) -> bool:
        """Whether it is of the decorated function's package, which counts as the user's though installed."""
        return str(function.__globals__.get("__name__")).partition(".")[0] == self._package

    def is_large(self, args: Any) -> bool:
        return has_large_array(args, self.least_size)

    def meet(self, kind: type) -> None:
        """An object of this class is in use. Python calls a `__del__` at any moment, and past every hook."""
        finaliser = getattr(kind, "__del__", None)
        # Code of other origins has no hooks, and so has been handed only filled arrays.
        if type(finaliser) is FunctionType and origin(finaliser) in (Origin.USER, Origin.LIBRARY):
            self.flush(Cause.OPAQUE, f"{kind.__name__}.__del__")
            self._is_eager = True

    def publish(self, value: Any) -> None:
        """It is being stored where another thread could find it, or take it as a sign that work is done."""
        queue = self.queue
        if not queue.ops or threading.active_count() == 1 + progress.thread_count() + crew.thread_count():
            return
        if queue.changes_old_arrays or queue.touches(value, writes=False):
            self.flush(Cause.THREADS)

    def offer(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Thunk | None:
        """What gives the result of a NumPy call, if it is queued. With None it is safe to make now."""
        queue, is_large = self.queue, self.is_large(args)
        if self._is_eager or not (queue.ops or is_large):
            return None
        is_power = function in _POWERS and len(args) > 0 and type(args[0]) is np.ndarray
        # The floats of SciPy's functions tend to decide a shape, as a Gaussian's sigma does.
        is_scipys = type(function) is not np.ufunc and scipy_definition(function) is not None
        try:
            operands = Operands(args, kwargs, floats_vary=not (is_power or is_scipys))
        except (Unqueueable, RecursionError):  # a list may hold itself
            self.clear_the_way(function, args, kwargs)
            return None
        if not operands.arrays or not (is_large or any(map(queue.uses, operands.arrays))):
            return None
        rule = rule_for(function, operands.signature, len(operands.floats))
        if rule.effect is Effect.NONE:
            return None
        if rule.effect is Effect.UNKNOWN:
            self.clear_the_way(function, args, kwargs)
            return None
        is_pending = any(map(queue.is_pending, operands.arrays))
        is_urgent = rule.effect is Effect.SCALAR or rule.may_raise
        pays_alone = rule.size >= self.least_size and not (is_urgent and self.runner.host_calls)
        if not (is_pending or pays_alone or rule.is_heavy) or not self._can_queue(operands, rule):
            if is_pending or (rule.written is not None and queue.uses(operands.arrays[rule.written])):
                self.flush(Cause.ON_HOST, function)
            return None
        result = queue.add(function, operands, rule, innermost_line(self._package))
        self._idle.clear()
        if rule.may_raise:
            return self._checked(function, rule, result)
        if rule.effect is Effect.SCALAR:
            return partial(self._scalar, function, result)
        if len(queue.ops) >= _MOST_OPS:
            self.flush(Cause.LONG)
        return given(result)

    def _can_queue(self, operands: Operands, rule: Rule) -> bool:
        runner = self.runner
        is_numpys = rule.is_composite and not rule.is_heavy  # its matmul, say, is much faster
        if is_numpys and runner.host_calls and runner.is_software:
            return False
        if faults_raise() or (warnings.filters is not self._filters and faults_always_warn()):
            return False  # the function itself is listening for them
        return self.queue.can_take(operands, rule, not runner.host_calls)

    def _checked(self, function: Any, rule: Rule, result: Any) -> Thunk | None:
        """Flushes with the op just queued. If the host is to run it, that is at its own line."""
        self._note(Cause.CHECK, function)
        if not self._run(ops_left_out_on_host=1):
            return None
        return given(result[()] if rule.effect is Effect.SCALAR else result)

    def _scalar(self, function: Any, holder: np.ndarray) -> Any:
        """Python has dropped the op's arguments by now, so `abs(x).max()` stores no `abs(x)`."""
        self.flush(Cause.SCALAR, function)
        return holder[()]

    def clear_the_way(self, function: Any, args: Any, kwargs: dict[str, Any], writes: bool = True) -> None:
        """For a call of C code that reaches only its arguments."""
        queue = self.queue
        if queue.ops and (queue.touches(args, writes) or queue.touches(kwargs, writes)):
            self.flush(Cause.ON_HOST if writes else Cause.VALUE, function)

    def flush(self, cause: Cause | None, subject: Any = None) -> None:
        if not self.queue.ops:
            return
        if cause:
            self._note(cause, subject)
        self._run(ops_left_out_on_host=0, is_last=cause is None)

    def _run(self, ops_left_out_on_host: int, is_last: bool = False) -> bool:
        """Returns whether shaders ran. Whatever happens, no array stays unfilled."""
        with interrupts.held():  # the program may have stored such arrays already
            queue, self.queue = self.queue, Queue()
            stretch, arrays, targets = queue.take()
            has_run = False
            try:
                has_run = self.runner.run(stretch, arrays, queue.floats, targets, queue.work, is_last)
            finally:
                if not has_run:
                    ops = stretch.ops[: len(stretch.ops) - ops_left_out_on_host]
                    stretch._replace(ops=ops).run_on_host(arrays, queue.floats, targets)
        if has_run:
            self._hooking.reward(1)
            self.runner.queueing.reward(math.inf)
        elif self.runner.host_calls and not self.runner.queueing.allows():
            self.least_size = VERY_LARGE
        return has_run

    def _note(self, cause: Cause, subject: Any) -> None:
        if (breaks := self.runner.breaks) is None:
            return
        name = f"ndarray.{subject.name}" if type(subject) is Method else subject
        line, (reason, remedy) = innermost_line(self._package), cause.value
        reason = reason.format(name if isinstance(name, str) else name_of(name))
        breaks.setdefault((line, reason), Break(line, reason, remedy, 0)).count += 1


def least_size(queueing: Backoff) -> int:
    """Of an op that a call is to queue."""
    return VERY_LARGE if queueing.refuses() else LARGE


def has_large_array(args: Any, least_size: int) -> bool:
    """Whether one of these is a large array, or they broadcast to one."""
    largest, product = 0, 1
    for each in args:
        if type(each) in (tuple, list) and each:
            each = each[0]
        if type(each) is np.ndarray:
            largest, product = max(largest, each.size), product * each.size
    if largest >= least_size:
        return True
    if product < least_size or largest == 0:
        return False
    try:
        shape = np.broadcast_shapes(*[each.shape for each in args if type(each) is np.ndarray])
    except ValueError:
        return False
    return math.prod(shape) >= least_size
