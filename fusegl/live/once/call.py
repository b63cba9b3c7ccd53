"""Makes one live call of a transformed function."""

from typing import Any

import numpy as np

from fusegl.errors import DeviceError, TraceError
from fusegl.live.once.caches import Caches
from fusegl.live.once.escaped import Escaped
from fusegl.live.once.hooks import HOOKS
from fusegl.live.once.outside import ChangingOutside
from fusegl.live.whole.call import SMALL, first_line, package_of
from fusegl.live.whole.rolling.choices import Choices
from fusegl.trace import recording, tracer, trees
from fusegl.trace.demand import Demand, Run
from fusegl.trace.recording import Recording, refuse
from fusegl.trace.tracer import Tracer


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], run: Run) -> Any:
    """Until it has had a side effect it may start again, and so may roll its loops."""
    start, choices = first_line(function), Choices(rolls=True)
    while True:
        choices.start()
        current = Recording([], start, package_of(function), _call.__code__)
        current.outside, current.choices, current.hooks = ChangingOutside(SMALL), choices, HOOKS
        current.outside.caches = Caches(current.outside)
        current.demand = Demand(current.graph, current.outside.inputs, run)
        try:
            with recording.recorded(current):
                return _call(function, args, kwargs, current)
        except DeviceError:
            raise
        except Exception as error:
            if not choices.learn(error, current.is_too_long, insists=False):
                raise


def _call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], current: Recording) -> Any:
    outside = current.outside
    for value in (function, *trees.leaves((args, kwargs))):
        outside.mark(value, "an argument")
    try:
        result = HOOKS.call(function, *args, **kwargs)()
        if current.choices.open:
            refuse("An error has left a rolled loop.")
        if current.refusal:  # whatever the function has made of it
            raise current.refusal
        outside.caches.require_no_hit()
    except Exception as error:
        if current.choices.is_committed:
            _finish(None, current, checks=[])
        if current.refusal and not isinstance(error, TraceError):  # NumPy has made another error of it
            raise current.refusal from None
        raise
    current.choices.commit()
    return _finish(result, current, current.graph.checks)


def _finish(result: Any, current: Recording, checks: list[Any]) -> Any:
    """One plan computes the result, and all that the function has left in its surroundings."""
    escaped, written = Escaped(current.outside.stores), current.outside.written()
    leaves = [*trees.leaves(result), *escaped.tracers, *(stand_in for _, stand_in in written)]
    tracers = {id(leaf): leaf for leaf in leaves if type(leaf) is Tracer}
    if not all(current.demand.has(tracer.read(each)) for each in tracers.values()):
        raise refuse("Under vmap, a function can't store a row's values outside itself. Return them.")
    values = current.demand.values(list(map(tracer.read, tracers.values())), checks)
    reals = {key: _real(each, value) for (key, each), value in zip(tracers.items(), values, strict=True)}
    for array, stand_in in written:
        array[...] = reals[id(stand_in)]
    reals |= {id(stand_in): array for array, stand_in in current.outside.lifted.values()}
    escaped.settle(reals)
    return trees.rebuild(result, lambda leaf: reals.get(id(leaf), leaf))


def _real(stand_in: Tracer, values: np.ndarray) -> Any:
    if stand_in._weak:
        return values.item()
    return values[()] if stand_in._scalar else np.array(values, stand_in.dtype)
