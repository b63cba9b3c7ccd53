"""A shader can't report a division by zero or an overflow, so NumPy has to work where that is an error."""

import sys
import warnings
from typing import Any

import numpy as np

_MESSAGES = [f"{fault} encountered in divide" for fault in ("divide by zero", "overflow", "invalid value")]
_last: list[tuple[Any, set[str]]] = [(None, set())]  # filters, and their actions
_LENIENT = {"warn", "ignore"}


def errstate_raises() -> bool:
    return not _LENIENT.issuperset(np.geterr().values()) or _scipy_reports()


def _scipy_reports() -> bool:
    """`scipy.special` has an errstate of its own, which by default ignores all but a lack of memory."""
    geterr = getattr(sys.modules.get("scipy.special"), "geterr", None)
    return geterr is not None and {*(geterr() | {"memory": "ignore"}).values()} != {"ignore"}


def faults_raise() -> bool:
    """By `np.errstate`, or by a filter that makes errors of warnings."""
    modes = np.geterr().values()
    return not _LENIENT.issuperset(modes) or ("warn" in modes and "error" in _actions()) or _scipy_reports()


def faults_always_warn() -> bool:
    """As they do for code that records warnings."""
    return "warn" in np.geterr().values() and not _actions().isdisjoint({"always", "all"})


def _actions() -> set[str]:
    """Those that the warning filters may take on a fault, wherever it is."""
    filters, actions = _last[0]
    if filters != warnings.filters:  # to compare them is much faster than to hash them
        filters = list(warnings.filters)
        actions = _actions_of(filters)
        _last[0] = filters, actions
    return actions


def _actions_of(filters: Any) -> set[str]:
    actions = set()
    for message in _MESSAGES:
        for action, pattern, category, module, line in filters:
            if issubclass(RuntimeWarning, category) and (not pattern or pattern.match(message)):
                actions.add(action)
                if not module and not line:
                    break
    return actions
