"""One function's whole plans: finds the one for a call, makes it, or says why there is none."""

import logging
import multiprocessing
import time
import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from fusegl import progress
from fusegl.api import shortcuts
from fusegl.api.array import Array
from fusegl.api.cache import Cache, Refused
from fusegl.api.compiled import Compiled
from fusegl.api.families import Member, prepared
from fusegl.api.options import Options
from fusegl.api.retraces import Retraces
from fusegl.api.rolled_loops import may_do_without_float64, rolled_loops
from fusegl.api.variant import Variant, may_be_plain
from fusegl.errors import DeviceError, LimitError, PrecisionWarning, TraceError
from fusegl.ir.primitives import depth
from fusegl.live.backoff import Backoff
from fusegl.live.whole import call as whole
from fusegl.live.whole.call import Refusal, Trace
from fusegl.live.whole.guards import broken
from fusegl.runtime.device import Device
from fusegl.trace.arguments import Arguments
from fusegl.trace.lines import as_user

Found = tuple[Variant, list[Any]]  # with the values of its tape

_PATIENCE = 8  # traces that no call has used again, after which most new kinds of call are live
_NODES_A_TRY = 100  # a larger graph counts as several
_RETRACED = Refusal(None, "Each call has needed a new trace. Pass what changes as an array or a float.", [])
_NO_FLOAT64 = "A rolled loop would need float64, which the device lacks. Use float32, or pass precision=32."
_log = logging.getLogger("fusegl")


class WholePlans:
    def __init__(
        self, function: Callable[..., Any], name: str, options: Options, is_copy: bool, runs_plain: bool
    ) -> None:
        """`runs_plain` says whether the function works on real arrays too."""
        self._runs_plain = runs_plain
        self._function, self._name, self._options, self._is_copy = function, name, options, is_copy
        self.variants: Cache[Variant] = Cache()
        self._refusals: Cache[Refused] = Cache()
        self._retraces, self._tracing = Retraces(name), Backoff(_PATIENCE)
        self._last_key: Hashable = None  # of the last call that found nothing
        self._failed_key: Hashable = None  # of the last trace that raised, which no cache holds
        self._captures_vary = False  # a captured array has been edited
        self._has_warned = False
        self._said: set[str] = set()  # in the log

    def required(self, arguments: Arguments, device: Device) -> Found:
        """For a call that can't be live, and so raises what stops its trace."""
        if found := self.variants.find((device, arguments.key), arguments.floats):
            shortcuts.remember(self.variants, found[0], arguments)
            return found
        with progress.shown(is_new=True):
            return self._new_required(arguments, device)

    def _new_required(self, arguments: Arguments, device: Device) -> Found:
        start = self._before_tracing(arguments, device)
        trace = partial(whole.trace, self._function, arguments, captures_vary=self._captures_vary)
        traced = trace()
        if rolled_loops(traced.graph):
            with suppress(LimitError):
                compiled = self._compiled(traced, arguments, device)
                if compiled.lack and may_do_without_float64(traced.graph):
                    traced, compiled = self._in_shaders(trace, arguments, device) or (traced, compiled)
                return self._added(traced, compiled, arguments, start)
            traced = trace(rolls=False)
        return self._added(traced, self._compiled(traced, arguments, device), arguments, start)

    def _in_shaders(
        self, trace: Callable[..., Trace], arguments: Arguments, device: Device
    ) -> tuple[Trace, Compiled | Member] | None:
        """The function with its loops unrolled, if the device lacks nothing for that."""
        try:
            traced = trace(rolls=False)
        except TraceError:  # only a rolled loop may branch on its data
            return None
        compiled = self._compiled(traced, arguments, device)
        return None if compiled.lack else (traced, compiled)

    def unrolled(self, failed: Variant, arguments: Arguments, error: Exception) -> Found | None:
        """A plan with no rolled loop, for a call in which a check has failed that rolling may have added."""
        if not failed.trace.has_rolled:
            return None
        start = time.perf_counter()
        traced = whole.unrolled(self._function, arguments, error, captures_vary=self._captures_vary)
        if traced is None:
            return None
        return self._added(traced, self._compiled(traced, arguments, failed.device), arguments, start)

    def by_shortcut(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Found | Refusal | None:
        """What an earlier call of this kind has found, if that still holds."""
        key = shortcuts.key_of(args, kwargs)
        shortcut = self.variants.shortcuts.get(key) or self._refusals.shortcuts.get(key)
        if not shortcut:
            return None
        entry, guards, needs_floats = shortcut
        if guards and broken(guards):
            return None
        if type(entry) is Refused:
            self._refusals.touch(entry)
            return entry.refusal
        self.variants.touch(entry)
        if not needs_floats:
            return entry, []
        if (numbers := entry.numbers(shortcuts.floats_of(args))) is not None:
            self._tracing.reward()
            return entry, numbers
        # NumPy needs no trace that holds, and new floats have kept needing new traces.
        return (entry, []) if entry.why_plain and self._tracing.refuses() else None

    def attempted(self, arguments: Arguments, device: Device) -> Found | Refusal:
        """For a call that can be live instead."""
        key = device, arguments.key
        if found := self.variants.find(key, arguments.floats):
            self._tracing.reward()
            shortcuts.remember(self.variants, found[0], arguments)
            return found
        if refused := self._refusals.find(key, []):
            shortcuts.remember(self._refusals, refused[0], arguments)
            return refused[0].refusal
        if not self._is_worth_tracing(key):
            return _RETRACED
        with progress.shown(is_new=True):
            return self._new_attempted(arguments, device)

    def _is_worth_tracing(self, key: Hashable) -> bool:
        """Not if that has kept happening, unless a new kind of call comes twice in a row."""
        has_come_again, self._last_key = key == self._last_key, key
        is_new = not (self.variants.known(key) or self._refusals.known(key) or key == self._failed_key)
        return self._tracing.allows() or (has_come_again and is_new)

    def _new_attempted(self, arguments: Arguments, device: Device) -> Found | Refusal:
        start = self._before_tracing(arguments, device)
        try:
            traced = whole.attempt(self._function, arguments, captures_vary=self._captures_vary)
        except DeviceError:
            raise
        except Exception as error:  # live, the function raises it in its turn, unless a stand-in caused it
            self._failed_key = device, arguments.key
            return whole.refusal(error, [])
        if isinstance(traced, Refusal):
            return self._refused(traced, arguments, device)
        self._tracing.charge(len(traced.graph.nodes) / _NODES_A_TRY)
        try:
            compiled = self._compiled(traced, arguments, device)
        except LimitError as error:
            return self._refused(whole.refusal(error, traced.guards), arguments, device)
        if refusal := self._lacking_float64(traced, compiled, arguments):
            return self._refused(refusal, arguments, device)
        if isinstance(compiled, Member) and compiled.repays_its_trace:
            self._tracing.reward(_PATIENCE)
        return self._added(traced, compiled, arguments, start)

    def _refused(self, refusal: Refusal, arguments: Arguments, device: Device) -> Refusal:
        self._say(f"runs live: {refusal.message}\n  at {refusal.line}")
        self._refusals.add((device, arguments.key), Refused(refusal, device), arguments.instance)
        return refusal

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            _log.info("%s %s", self._name, text)

    def _lacking_float64(
        self, traced: Trace, compiled: Compiled | Member, arguments: Arguments
    ) -> Refusal | None:
        """For a rolled loop, as its steps may run as shaders in a live call."""
        loops = rolled_loops(traced.graph)
        if not (compiled.lack and loops) or Array in map(type, arguments.arrays + traced.captured_inputs):
            return None
        if not may_do_without_float64(traced.graph):
            self.warn_of_lack(compiled.lack)
        return Refusal(max(loops, key=depth).line, _NO_FLOAT64, traced.guards, hooking=Backoff(1))

    def _before_tracing(self, arguments: Arguments, device: Device) -> float:
        """Returns the time."""
        progress.stage("tracing %s", self._name)
        if any(broken(each.trace.snapshots) for each in self.variants.known((device, arguments.key))):
            self._captures_vary = True
        return time.perf_counter()

    def _compiled(self, traced: Trace, arguments: Arguments, device: Device) -> Compiled | Member:
        # In a worker, `self` and static arguments are copies too, even if the function was imported.
        is_fleeting = self._is_copy or bool(arguments.objects and multiprocessing.parent_process())
        is_on_host = self._runs_plain and Array not in map(type, arguments.arrays)
        earlier = (each.compiled for each in self.variants.entries() if not (is_on_host and each.why_plain))
        return prepared(
            traced.graph,
            self._name,
            device,
            self._options,
            earlier,
            keeps=is_fleeting,
            may_be_plain=is_on_host and may_be_plain(traced, self._options),
        )

    def _added(self, traced: Trace, compiled: Compiled | Member, arguments: Arguments, start: float) -> Found:
        compiling = compiled.seconds if isinstance(compiled, Compiled) else 0
        key, seconds = (compiled.device, arguments.key), max(0, time.perf_counter() - start - compiling)
        function = self._function if self._runs_plain else None
        why_plain = compiled.why_plain if function and may_be_plain(traced, self._options) else ""
        variant = Variant(traced, compiled, arguments, seconds, function, why_plain)
        known = self.variants.known(key)
        is_first = all(each.device.closed for each in self.variants.entries())
        is_duplicate = bool(self.variants.find(key, arguments.floats))  # as when threads trace at once
        is_costly = bool(known) or (
            isinstance(compiled, Compiled) and not variant.why_plain and compiled.needs_new_shaders()
        )
        if variant.why_plain and not compiled.lack:
            self._say("runs as plain NumPy on some host arrays, as shaders would be no faster.")
        self.variants.add(key, variant, arguments.instance)
        shortcuts.remember(self.variants, variant, arguments)
        if not is_duplicate:
            warns = self._options.fullgraph and is_costly
            self._retraces.note(known, arguments, is_first=is_first, warns=warns)
        return variant, traced.tape.values

    def warn_of_lack(self, lack: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            as_user(warnings.warn, f"NumPy does the work on the host: {lack}", PrecisionWarning)
