"""Says why a function is traced again, and warns if that keeps happening."""

import logging
import warnings
from collections import Counter
from typing import Any

from fusegl.api.variant import Variant
from fusegl.live.whole.guards import broken
from fusegl.trace.arguments import Arguments
from fusegl.trace.lines import as_user

# Retraces before the warning. New shapes are often meant, and seldom need a new shader.
_PATIENCE = {"values": 8, "shapes": 64}


class Retraces:
    def __init__(self, name: str) -> None:
        self._name = name
        self._last: tuple[Any, ...] | None = None  # the key of the last trace
        self._counts: Counter[str] = Counter()
        self._warned = False

    def note(self, known: tuple[Variant, ...], arguments: Arguments, *, is_first: bool, warns: bool) -> None:
        """`known` are the variants for the same key. A trace into an empty cache is no retrace."""
        kind, cause = ("", "") if is_first else self._cause(known, arguments)
        self._last = arguments.key
        if not cause:
            return
        logging.getLogger("fusegl").info("%s was traced again: %s", self._name, cause)
        self._counts[kind] += 1
        if warns and self._counts[kind] >= _PATIENCE[kind] and not self._warned:
            self._warned = True
            message = f"{self._name} keeps being traced again, which is slow: {cause}."
            as_user(warnings.warn, message, RuntimeWarning)

    def _cause(self, known: tuple[Variant, ...], arguments: Arguments) -> tuple[str, str]:
        if known:
            if label := broken(known[0].guards):
                return "values", f"the captured value {label} changed. Pass it as an argument instead"
            names = dict.fromkeys(arguments.float_names[position] for position in known[0].trace.tape.pinned)
            return (
                "values",
                f"Python needs the value of {', '.join(names) or 'a float'}. Use it only in NumPy calls",
            )
        if self._last is None:
            return "", ""
        change = arguments.difference(self._last) or "it runs on another device, or its old plan was dropped"
        changed = (
            now[0] for now, before in zip(arguments.key[1:], self._last[1:], strict=False) if now != before
        )
        if next(changed, None) in arguments.by_value:
            return (
                "values",
                f"{change}. That is part of the cache key: pass a float or a NumPy scalar instead",
            )
        return "shapes", change
