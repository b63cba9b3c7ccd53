"""The plan as users meet it."""

import copy
import json
import os
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.api.array import Array, leases
from fusegl.api.lone_snippets import Snippets
from fusegl.api.timing import HostStopwatch, Seconds, kernel_times, least, least_time, line_times
from fusegl.codegen.compilation import Compilation
from fusegl.errors import DeviceError
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.spec import Spec
from fusegl.live.whole.call import Trace
from fusegl.report import dot, files, html
from fusegl.report.model import Data, Origin, count_ops, model
from fusegl.report.profile import Profile
from fusegl.report.text import text
from fusegl.report.units import count
from fusegl.runtime.device import Device, driver_of
from fusegl.runtime.run.stopwatch import Stopwatch
from fusegl.trace.arguments import Arguments


class Plan(Compilation):
    """A function compiled for some arguments.

    `graph` is the NetworkX DAG of the ops as traced, `fused` that of the kernels, and `kernels` lists
    them in the order in which they run. `str(plan)` shows it all.
    """

    def __init__(
        self,
        compilation: Compilation,
        trace: Trace,
        arguments: Arguments,
        device: Device,
        doubles: bool,
        seconds: float,
        function: Callable[..., Any] | None,
        why_plain: str,
    ) -> None:
        vars(self).update(vars(compilation))
        pinned = list(dict.fromkeys(arguments.float_names[position] for position in trace.tape.pinned))
        described = f"{device.name}, {device.renderer}, {device.shaders} shaders"
        self._origin = Origin(trace.graph, described, driver_of(device).limits, doubles, pinned, why_plain)
        self._function = function
        self._trace, self._device, self._seconds = trace, device, seconds
        self._parameters, self._key = arguments.parameters, arguments.key
        # A method's plan must not keep its instance alive.
        is_weak = arguments.instance is not None and type(arguments.instance).__weakrefoffset__
        self._instance = weakref.ref(arguments.instance) if is_weak else lambda held=arguments.instance: held
        self._profile: Profile | None = None
        self._complete: Any = lambda args, kwargs: (args, kwargs)  # for a model to add its weights

    def __repr__(self) -> str:
        return (
            f"<Plan of {self._name}: {count(count_ops(self), 'op')} in {count(len(self.kernels), 'kernel')}>"
        )

    def __str__(self) -> str:
        return self._text(glsl=True)

    def _text(self, *, glsl: bool) -> str:
        return text(self, self._data(), glsl=glsl)

    def _data(self) -> Data:
        return model(self, self._origin, self._profile)

    def _repr_html_(self) -> str:
        return html.embedded(self._data())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.txt`, `.json`, `.dot` or `.html` file. After `profile`, JSON and HTML hold times."""
        files.save_report(path, "a plan", self._rendered)

    def _rendered(self, suffix: str) -> str:
        writers = {".json": lambda data: json.dumps(data, indent=1), ".dot": dot.dot, ".html": html.page}
        return str(self) if suffix == ".txt" else writers[suffix](self._data())

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Times the plan, each kernel and the plain function, on arguments like those that it was made for.

        The arguments are left as they are. Each figure is the least of a few calls.
        """
        arguments, numbers = self._matched(args, kwargs)
        arrays = arguments.arrays + self._trace.captured_inputs
        written = {output.argument for output in self._trace.outputs}
        resident, driver = any(type(array) is Array for array in arrays), driver_of(self._device)
        interpreter = Interpreter(self._trace.graph, Snippets(driver).run)

        def fresh() -> list[Any]:
            own = [copy.deepcopy(array) if i in written else array for i, array in enumerate(arrays)]
            return leases(own) if self._artifact else own

        start = time.perf_counter()
        if self._artifact:
            stopwatch: Stopwatch | HostStopwatch = Stopwatch(self._artifact, driver)
        else:
            stopwatch = HostStopwatch(self.kernels[0].name, interpreter)

        def parts() -> Seconds:
            stopwatch.seconds.clear()
            stopwatch.runs.clear()
            stopwatch.run(fresh(), numbers, resident=resident)
            return dict(stopwatch.seconds)

        parts()  # a driver may compile at the first dispatch
        first, best = time.perf_counter() - start, least(parts)
        kernels = kernel_times(self.kernels, best, stopwatch.runs)
        compiling = self._seconds + max(0, first - sum(best.values()))
        plain = self._plain_seconds(arguments, numbers, interpreter)
        self._profile = Profile(
            kernels,
            best.get("upload", 0.0),
            best.get("download", 0.0),
            max(compiling, self._profile.compile if self._profile else 0),
            line_times(self.kernels, best, driver.limits),
            self._call_seconds(fresh, numbers, resident) if self._artifact else plain,
            plain,
            "" if resident else self._origin.why_plain,
        )
        return self._profile

    def _call_seconds(self, fresh: Callable[[], list[Any]], numbers: list[Any], resident: bool) -> float:
        """Without the waits between its kernels."""
        assert self._artifact
        executable = Stopwatch(self._artifact, driver_of(self._device), times_parts=False)
        return least_time(partial(executable.run, numbers=numbers, resident=resident), fresh)

    def _plain_seconds(self, arguments: Arguments, numbers: list[Any], interpreter: Interpreter) -> float:
        """Where there is no function that NumPy could run, it runs the traced ops."""
        function, written = self._function, {output.argument for output in self._trace.outputs}
        captured = self._trace.captured_inputs
        arrays = [np.asarray(each) if type(each) is Array else each for each in arguments.arrays + captured]

        def fresh() -> list[Any]:
            return [array.copy("K") if i in written else array for i, array in enumerate(arrays)]

        if function is None or Array in map(type, captured):
            return least_time(partial(interpreter.run, numbers=numbers), fresh)
        with np.errstate(all="ignore"):
            return least_time(
                lambda call: function(*call[0], **call[1]),
                lambda: arguments.replaced(fresh(), arguments.floats),
            )

    def _matched(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, list[Any]]:
        args, kwargs = self._complete(args, kwargs)
        if (instance := self._instance()) is not None and not (args and args[0] is instance):
            args = (instance, *args)
        arguments = Arguments(self._parameters, args, kwargs)
        if any(type(array) is Spec for array in arguments.arrays):
            raise TypeError("a Spec has no values: profile needs arrays")
        if any(type(array) is Array and array.device is not self._device for array in arguments.arrays):
            raise DeviceError(f"this plan runs on {self._device}, and an argument is on another device")
        numbers = self._trace.tape.replay(arguments.floats) if arguments.key == self._key else None
        if numbers is None:
            why = arguments.difference(self._key) or "a float has another value than the trace needed"
            raise ValueError(f"this plan was made for other arguments: {why}. Call lower with these.")
        return arguments, numbers
