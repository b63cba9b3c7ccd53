"""Notes which nodes stand for a single call of NumPy's C code, so that the cost model doesn't add them up."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

from fusegl.fusion.numpy_times import runs
from fusegl.trace import recording

SEVERAL_PASSES = ("var", "std")  # the methods that are written in Python
_WRAPPERS = "numpy._core.fromnumeric"  # its functions only call the methods


@cache
def is_native(function: Any) -> bool:
    code = getattr(function, "_implementation", function)
    if not isinstance(code, FunctionType):
        return True
    return code.__globals__["__name__"] == _WRAPPERS and code.__name__ not in SEVERAL_PASSES


def as_one_call(trace: Callable[..., Any], *args: Any) -> Any:
    graph = recording.active().graph
    start = len(graph.nodes)
    result = trace(*args)
    if len(graph.nodes) > start + 1:
        untimed = [node for node in graph.nodes[start:] if graph.call_of.get(node) not in graph.call_times]
        graph.call_of |= dict.fromkeys(untimed, start)
    return result


@contextmanager
def host_takes(nanoseconds: float) -> Iterator[None]:
    """What is traced inside stands for one call, which the undecorated function makes in about this time."""
    graph = recording.active().graph
    start, repeats = len(graph.nodes), runs(recording.active().loop)
    yield
    if len(graph.nodes) > start:
        graph.call_of |= dict.fromkeys(graph.nodes[start:], start)
        graph.call_times[start] = nanoseconds * repeats
