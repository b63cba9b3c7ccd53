"""The decorator. A call replays a whole plan if it can; else it is plain NumPy, or live."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any, overload

from fusegl.api.array import Array, sole_device
from fusegl.api.device_name import Where, opened
from fusegl.api.explanation import Explanation, with_copied_arrays, with_refusal
from fusegl.api.options import Options, chosen
from fusegl.api.pickling import Picklable
from fusegl.api.plan import Plan
from fusegl.api.shortcuts import arrays_of
from fusegl.api.stretches import Compiles, Stretches
from fusegl.api.variant import Variant
from fusegl.api.whole_plans import Found, WholePlans
from fusegl.errors import TraceError
from fusegl.fusion.estimate import LARGE
from fusegl.ir.spec import Spec
from fusegl.live.backoff import Backoff
from fusegl.live.floating_point import errstate_raises, faults_raise
from fusegl.live.hooks import Inlined
from fusegl.live.queued.breaks import Break
from fusegl.live.queued.hooks import HOOKS
from fusegl.live.queued.session import Session, has_large_array, least_size
from fusegl.live.whole import call as whole
from fusegl.live.whole.call import Refusal
from fusegl.runtime.closing import DeviceClosed, despite_closing
from fusegl.runtime.device import Device, driver_of
from fusegl.trace import recording
from fusegl.trace.arguments import Arguments, Parameters

_MOST_LEAVES = 4096  # of the arguments of a call that can be live instead
_PATIENCE = 8  # live calls that queue nothing, after which most small ones run without hooks
_FAILED_CHECKS = (TraceError, IndexError, ValueError, ArithmeticError)
_STRICT_FLOATS = (
    "A shader can't raise floating-point errors, as np.errstate or a warning filter asks. "
    "Test with np.isfinite."
)
_UNKNOWN = object()  # in place of a result: the long way has to find it
_PLAIN = object()  # in place of a result: NumPy is to make the call by itself, with no hooks


class Jitted(Picklable, Inlined):
    """A function that runs as shaders. `__wrapped__` is the undecorated one."""

    _runs_plain = True  # the undecorated one works on real arrays

    def __init__(
        self,
        function: Callable[..., Any],
        device: Where,
        static_argnames: str | Iterable[str],
        options: Options,
    ) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, and its options by keyword; it was given {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._name = getattr(function, "__name__", type(function).__name__)
        self._package = whole.package_of(function)
        self._parameters = Parameters(function, static_argnames)
        self._requested_device, self._options = device, options
        self._start(is_copy=False)

    def _start(self, is_copy: bool) -> None:
        self._device: Device | None = None  # opened by the first call, so that a server can fork before it
        self._whole = WholePlans(self.__wrapped__, self._name, self._options, is_copy, self._runs_plain)
        self._compiles, self._hooking = Compiles(), Backoff(_PATIENCE)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if current := recording.thread.recording:  # so this call is a part of its caller's plan
            return current.hooks.call(self, *args, **kwargs)()
        result = self._replay_by_shortcut(args, kwargs)
        if result is _UNKNOWN:
            result = despite_closing(self._replay, args, kwargs)
        if result is _PLAIN:
            return self.__wrapped__(*args, **kwargs)
        if type(result) is Refusal:
            return self._live(result, args, kwargs)
        return result

    def _replay_by_shortcut(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """As `_replay`, for a usual call of a kind that has been made before; else `_UNKNOWN`."""
        found = self._whole.by_shortcut(args, kwargs)
        if found is None:
            return _UNKNOWN
        if isinstance(found, Refusal):
            return found
        variant, numbers = found
        if variant.compiled.lack:
            return _UNKNOWN
        if variant.why_plain:
            return _PLAIN
        arrays = arrays_of(args)
        if arrays is None or variant.trace.doubt or faults_raise():
            return _UNKNOWN
        if variant.device is not self._own_device():
            return _UNKNOWN
        try:
            return variant.run(arrays, numbers, resident=False)
        except (DeviceClosed, *_FAILED_CHECKS):
            return _UNKNOWN  # nothing has happened

    def _replay(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], plans: dict[Plan, None] | None = None
    ) -> Any:
        """The result of the whole plan; or `_PLAIN` or a `Refusal`, and then nothing has happened."""
        if self._options.fullgraph:
            if errstate_raises():
                raise recording.refuse(_STRICT_FLOATS)
            arguments = _with_values(Arguments(self._parameters, args, kwargs))
            return self._run_required(arguments, plans)
        try:
            arguments = _with_values(Arguments(self._parameters, args, kwargs, _MOST_LEAVES))
        except (TraceError, RecursionError) as error:
            return whole.refusal(error, [])
        # With Arrays, the plain function would run shaders too.
        if faults_raise() and self._runs_plain and not self._is_resident(arguments):
            return Refusal(None, _STRICT_FLOATS, [])
        found = self._whole.attempted(arguments, self._device_for(arguments))
        if isinstance(found, Refusal):
            return found
        if self._runs_plain and (doubt := found[0].trace.doubt):
            return Refusal(None, doubt, [])
        try:
            return self._run(found, arguments, plans)
        except _FAILED_CHECKS as error:
            return whole.refusal(error, [])  # a check has failed: live, it raises in its turn, or is caught

    def _run_required(self, arguments: Arguments, plans: dict[Plan, None] | None) -> Any:
        found = self._whole.required(arguments, self._device_for(arguments))
        try:
            return self._run(found, arguments, plans)
        except _FAILED_CHECKS as error:
            if not (unrolled := self._whole.unrolled(found[0], arguments, error)):
                raise
        return self._run(unrolled, arguments, plans)

    def _run(self, found: Found, arguments: Arguments, plans: dict[Plan, None] | None) -> Any:
        variant, numbers = found
        self._check_precision(variant, arguments)
        resident = self._is_resident(arguments)
        if variant.why_plain and not resident:
            if plans is not None:
                plans[variant.plan(arguments, is_plain=True)] = None
            return _PLAIN
        result = variant.run(arguments.arrays, numbers, resident=resident, arguments=arguments)
        if plans is not None:
            plans[variant.plan(arguments)] = None
        return result

    def _live(
        self,
        refusal: Refusal,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        plans: dict[Plan, None] | None = None,
        breaks: dict[Any, Break] | None = None,
    ) -> Any:
        """For an explanation, it fills `plans` and `breaks`."""
        hooking = self._hooking
        if plans is None:
            hooking = refusal.hooking or hooking
            if not self._wants_hooks(refusal, (*args, *kwargs.values())) and not hooking.allows():
                return self.__wrapped__(*args, **kwargs)
        stretches = Stretches(
            self._name, self._own_device, self._options, self._compiles, self._whole.warn_of_lack
        )
        stretches.plans, stretches.breaks = plans, breaks
        with Session(stretches, self._package, hooking):
            return HOOKS.call(self.__wrapped__, *args, **kwargs)()

    def _wants_hooks(self, refusal: Refusal, args: tuple[Any, ...]) -> bool:
        """Whether a live call has to queue its work, or is likely to queue some."""
        if not self._options.host_calls:
            return True
        if refusal.hooking or not has_large_array(args, LARGE):
            return False
        return has_large_array(args, least_size(self._compiles.queueing))

    def lower(self, /, *args: Any, **kwargs: Any) -> Plan:
        """The whole plan for these arguments, which is not run. A `Spec` may stand for an array."""
        return despite_closing(self._lower, args, kwargs)

    def _lower(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Plan:
        arguments = Arguments(self._parameters, args, kwargs)
        variant, _ = self._whole.required(arguments, self._device_for(arguments))
        self._check_precision(variant, arguments)
        return variant.plan(arguments)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Calls the function once, on copies of its array arguments, and says what ran where and why."""
        copy_arrays = functools.partial(with_copied_arrays, memo={})
        args = tuple(
            each if name == "self" else copy_arrays(each)
            for name, each in zip(self._parameters.names(len(args)), args, strict=True)
        )
        return self._explained(args, {name: copy_arrays(each) for name, each in kwargs.items()})[1]

    def _explained(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Explanation]:
        """A call's result, with its explanation."""
        plans: dict[Plan, None] = {}
        breaks: dict[Any, Break] = {}
        result = despite_closing(self._replay, args, kwargs, plans)
        if type(result) is Refusal:
            refusal, result = result, self._live(result, args, kwargs, plans, breaks)
            return result, Explanation(self._name, list(plans), with_refusal(list(breaks.values()), refusal))
        if result is _PLAIN:
            result = self.__wrapped__(*args, **kwargs)
        return result, Explanation(self._name, list(plans), [])

    def _check_precision(self, variant: Variant, arguments: Arguments) -> None:
        if variant.compiled.lack and not self._is_resident(arguments):
            self._whole.warn_of_lack(variant.compiled.lack)

    def _is_resident(self, arguments: Arguments) -> bool:
        """Whether the caller has passed an `Array`, and so gets `Array`s."""
        return Array in map(type, arguments.arrays)

    def __set_name__(self, owner: type, name: str) -> None:
        self._parameters.owner = owner

    def __deepcopy__(self, memo: dict[int, Any]) -> "Jitted":
        return self if self._has_its_name else self._like(copy.deepcopy(self.__wrapped__, memo))

    def _like(self, function: Callable[..., Any], device: Where = None) -> "Jitted":
        """Another function, with these options."""
        return Jitted(function, device or self._requested_device, self._parameters.static, self._options)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        method: Any = functools.update_wrapper(
            functools.partial(self, instance), self.__wrapped__.__get__(instance)
        )
        method.lower = functools.partial(self.lower, instance)
        method.explain = functools.partial(self.explain, instance)
        return method

    def __repr__(self) -> str:
        return f"<jitted {self._name}>"

    def _own_device(self) -> Device:
        device = self._device
        # An application may switch contexts.
        if device is None or device.closed or driver_of(device).is_borrowed:
            device = self._device = opened(self._requested_device)
        return device

    def _device_for(self, arguments: Arguments) -> Device:
        """The one asked for; else the one that the arguments are on; else the default."""
        if Array not in map(type, arguments.arrays):
            return self._own_device()
        devices = {array.device for array in arguments.arrays if type(array) is Array}
        if self._requested_device is not None:
            devices.add(self._own_device())
        return sole_device(devices, self._name)


def _with_values(arguments: Arguments) -> Arguments:
    if Spec in map(type, arguments.arrays):
        raise TypeError("a Spec has no values: it can be passed to lower(), but not to the function")
    return arguments


@overload
def jit(
    fn: Callable[..., Any],
    *,
    device: str | Device | None = None,
    static_argnames: str | Iterable[str] = (),
    precision: int | None = None,
    fuse: bool = True,
    fullgraph: bool | None = None,
    host_calls: bool | None = None,
    flush_to_zero: bool = False,
) -> Jitted: ...
@overload
def jit(
    *,
    device: str | Device | None = None,
    static_argnames: str | Iterable[str] = (),
    precision: int | None = None,
    fuse: bool = True,
    fullgraph: bool | None = None,
    host_calls: bool | None = None,
    flush_to_zero: bool = False,
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    fn: Callable[..., Any] | None = None,
    *,
    device: str | Device | None = None,
    static_argnames: str | Iterable[str] = (),
    precision: int | None = None,
    fuse: bool = True,
    fullgraph: bool | None = None,
    host_calls: bool | None = None,
    flush_to_zero: bool = False,
) -> Any:
    """Runs a NumPy function as fused shaders. Use it as `@jit` or `@jit(...)`.

    device: a `Device` or its spec; by default that of the `Array` arguments, else `get_device()`.
    static_argnames: arguments that are not traced; each new value traces the function again.
    precision: 32 computes float64 in 32 bits, which is faster. Results keep NumPy's dtype.
        64 computes it in shaders even where the device only emulates it.
    fuse: False gives each op a shader of its own.
    fullgraph: True demands one plan for the whole function, and raises a `TraceError` where there is none.
    host_calls: False keeps on the device every op that has a shader, however small or slow it is there.
    flush_to_zero: True lets a device take subnormal numbers for zero, even where that changes a result.

    `FUSEGL_STRICT=1` turns the defaults, False and True, of fullgraph and host_calls around.
    """
    options = chosen(precision, fuse, fullgraph, host_calls, flush_to_zero)
    if fn is None:
        return lambda fn: Jitted(fn, device, static_argnames, options)
    return Jitted(fn, device, static_argnames, options)
