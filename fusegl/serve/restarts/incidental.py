"""Which values are meant to differ from one process to the next."""

import io
import os
import re
import time
from functools import cache
from types import FrameType, TracebackType
from typing import Any

# Their objects are logs, locks, connections, random generators and caches, and not a model's data.
_MODULES = re.compile(
    r"""( logging | loguru | structlog | tqdm | prometheus_client | opentelemetry | psutil
    | _?thread(ing)? | _?multiprocessing | concurrent | subprocess | _?asyncio | _?queue
    | _?socket | _?ssl | http | urllib3? | requests | httpx | botocore | redis | grpc
    | _?random | numpy\.random | uuid | datetime | time | tempfile | _io | os | sys | posix
    | _?weakref(set)? | _abc | typing | fusegl\.runtime | fusegl\.api\.(plan|explanation|demanded)
    ) (\.|$)""",
    re.VERBOSE,
)
_LABEL = re.compile(r"(?=.*[\d/\\]) [\w.:/\\+=@\ -]{8,}", re.VERBOSE)  # an id, a token, a date or a path
_NUMBERS = re.compile(r"( \s* [-+]? \d+ (\.\d*)? (e[-+]?\d\d?)? (?=\s|$) )+ \s*", re.VERBOSE)
_ADDRESSES = range(1 << 44, 1 << 48, 8)
_MONTH = 30 * 24 * 3600  # seconds; a deadline is a reading of the clock too
_STARTS = [(clock, clock()) for clock in (time.monotonic, time.perf_counter)]


def is_module(name: object) -> bool:
    return isinstance(name, str) and bool(_MODULES.match(name))


def is_object(value: Any) -> bool:
    kind: type = type(value)
    return _is_class(kind)


@cache
def _is_class(kind: type) -> bool:
    if kind is FrameType or kind is TracebackType:
        return True
    return is_module(kind.__module__) and kind is not io.BytesIO


def is_label(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_LABEL.fullmatch(value)) and not _NUMBERS.fullmatch(value)
    return isinstance(value, int) and value in _ADDRESSES


def may_be_pid_or_time(value: Any) -> bool:
    """A constant may happen to be one in this process, and not in the next."""
    return isinstance(value, int | float) and (value == os.getpid() or _is_time(value))


def _is_time(value: float) -> bool:
    """In seconds, or down to nanoseconds."""
    spans = [(time.time() - _MONTH, time.time() + _MONTH), *((start, clock()) for clock, start in _STARTS)]
    return any(first * unit <= value <= last * unit for first, last in spans for unit in (1, 1e3, 1e6, 1e9))
