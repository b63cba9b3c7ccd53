"""What all the functions share: SciPy's own checks, `output=`, and the host call for what has no shader."""

import inspect
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir.dtypes import native, real_of
from fusegl.ir.shape import Shape
from fusegl.ir.spec import Spec
from fusegl.trace import floats, overlaps, recording, tracer, trees
from fusegl.trace.floats import HostNumber
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.known import is_fixed
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_array, as_node, deliver
from fusegl.trace.registry import OWN_LAYOUT, implements_scipy
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

Definition = Callable[..., Any]
Arguments = dict[str, Any]

# The parameters whose values may stay unknown until the plan runs.
_RUN_TIME = {"input", "weights", "mask", "coordinates", "cval", "sigma", "shift", "matrix", "offset"}
BOOL_AS_BYTE = "SciPy stores a number in a bool as it would in a byte."


class NoShader(Exception):
    """The host is to make the call, for this reason. It takes about `rate` nanoseconds for an element.

    From the host's result, `surrogate` makes one that has derivatives.
    """

    def __init__(self, reason: str, rate: float = 50, surrogate: Definition | None = None) -> None:
        self.reason, self.rate, self.surrogate = reason, rate, surrogate


def is_differentiable(dtype: np.dtype) -> bool:
    """Whether a derivative may pass through such a result. A slow shader is then better than none."""
    return recording.active().is_differentiated and dtype.kind in "fc"


def _shape_of_input(arguments: Arguments) -> Shape:
    return arguments["input"].shape


def implements_ndimage(
    *, in_place: bool = True, shape: Callable[[Arguments], Shape] = _shape_of_input
) -> Callable[[Definition], Definition]:
    """Registers the function of the same name. It gets all of SciPy's arguments, with a dtype as `output`.

    `in_place` says that SciPy gives the usual result if the output is the input.
    """

    def register(definition: Definition) -> Definition:
        traced = partial(_traced, definition, in_place, shape)
        OWN_LAYOUT.add(implements_scipy(f"ndimage.{definition.__name__}")(traced))
        return definition

    return register


def _traced(
    definition: Definition,
    in_place: bool,
    shape_of: Callable[[Arguments], Shape],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    name = f"scipy.ndimage.{definition.__name__}"
    function = pkgutil.resolve_name(name)
    call = inspect.signature(function).bind(*args, **kwargs)
    call.apply_defaults()
    arguments, output = call.arguments, call.arguments["output"]
    for each in ("input", "mask", "coordinates"):
        if arguments.get(each) is not None:
            arguments[each] = as_array(arguments[each])
    shape = shape_of(arguments)
    if "output_shape" in arguments:
        arguments["output_shape"] = shape
    is_array = isinstance(output, np.ndarray)
    if is_array:
        _require_usable(output, shape, arguments, in_place)
    sample = inspect.BoundArguments(call.signature, _samples(arguments))
    dtype = as_user(function, *sample.args, **sample.kwargs).dtype
    arguments["output"] = recording.supported(dtype)

    if 0 in shape:
        return deliver(recording.builder().full(shape, 0, native(dtype)), output if is_array else None)
    try:
        result = _in_shaders(definition, arguments)
    except NoShader as lack:
        result = _on_host(name, call, Spec(shape, native(dtype)), lack)
    return deliver(as_node(result), output) if is_array else Tracer(as_node(result), dtype=dtype)


def _require_usable(output: Any, shape: Shape, arguments: Arguments, in_place: bool) -> None:
    if output.shape != shape:
        raise RuntimeError("output shape not correct")
    if type(output) is not Tracer:
        return
    for name, value in arguments.items():
        if name == "output" or (name == "input" and in_place and overlaps.is_same_view(output, value)):
            continue
        if any(overlaps.overlap(output, leaf) for leaf in trees.leaves(value)):
            raise recording.refuse(
                f"SciPy would read its {name} while it overwrites that as its output. Pass a copy."
            )


def _samples(arguments: Arguments) -> Arguments:
    """For a call on one pixel, in which SciPy picks the dtype and raises its own errors."""
    samples = {}
    for name, value in arguments.items():
        if name in ("input", "mask", "output") and isinstance(value, np.ndarray):
            samples[name] = tiny(value)
        elif name == "coordinates" and value.ndim:
            samples[name] = np.zeros((len(value), *tiny(value).shape[1:]), value.dtype)
        elif name == "output_shape":
            samples[name] = tuple(min(extent, 1) for extent in value)
        elif name == "iterations" and isinstance(value, int | np.integer):
            samples[name] = 1  # with more, SciPy overruns an input that is smaller than the structure
        elif name == "zoom":
            samples[name] = np.where(np.equal(known(value), 1), 1, 1.25)  # for 1, SciPy skips its checks
        else:
            samples[name] = trees.rebuild(value, _sample)
    return samples


def _sample(leaf: Any) -> Any:
    if type(leaf) is HostNumber:
        return floats.example(leaf)
    if type(leaf) is not Tracer:
        return leaf
    if is_constant(leaf):
        return known(leaf)
    # The identity is also a matrix that `affine_transform` takes.
    return np.eye(*leaf.shape, dtype=leaf.dtype) if leaf.ndim == 2 else np.ones(leaf.shape, leaf.dtype)[()]


def _in_shaders(definition: Definition, arguments: Arguments) -> Any:
    picture = arguments["input"]
    if not picture.ndim or not picture.size:
        raise NoShader("The input has no axes, or no elements.")
    if picture.dtype.kind == "c" and is_differentiable(arguments["output"]):
        return _by_parts(definition, arguments)
    if arguments["output"].kind == "c" or arguments["output"] == np.float16 or picture.dtype.kind == "c":
        raise NoShader("Shaders filter only real numbers, and not into float16.")
    if arguments.get("mask") is not None and arguments["mask"].shape != picture.shape:
        raise RuntimeError("mask and input must have equal sizes")
    plain = {name: known(each) for name, each in arguments.items() if name not in _RUN_TIME}
    return definition(**(arguments | plain))


def _by_parts(definition: Definition, arguments: Arguments) -> Any:
    """A complex picture, as two real ones."""
    is_linear = definition.__name__ != "gaussian_gradient_magnitude"
    if not is_linear or np.iscomplexobj(arguments.get("weights", 0)) or arguments["output"].kind != "c":
        raise NoShader("Shaders filter only real numbers.")
    picture, fill, real = arguments["input"], as_array(arguments["cval"]), real_of(arguments["output"])
    parts = [{"input": part(picture), "cval": part(fill), "output": real} for part in (np.real, np.imag)]
    first, second = (as_node(_in_shaders(definition, arguments | part)) for part in parts)
    return Tracer(recording.builder().complex(first, second))


def _on_host(name: str, call: inspect.BoundArguments, result: Spec, lack: NoShader) -> Any:
    time = lack.rate * np.prod(result.shape, dtype=float)
    (value,) = host_call(name, call.args, call.kwargs, [result], nanoseconds=time, reason=lack.reason)
    return differentiated_as(value, partial(lack.surrogate, value)) if lack.surrogate else value


def known(value: Any) -> Any:
    """An option with its values in place of its stand-ins."""

    def plain(leaf: Any) -> Any:
        if type(leaf) is not Tracer:
            return floats.pin(leaf)
        if (values := tracer.known_value(leaf)) is None:
            raise NoShader("A shader would need the values of a traced footprint, size or other option.")
        return values[()] if tracer.is_scalar(leaf) else values

    return trees.rebuild(value, plain)


def is_constant(value: Any) -> bool:
    """Whether it depends on none of the call's arrays and floats."""
    if type(value) is not Tracer:
        return type(value) is not HostNumber
    return is_fixed(as_node(value))


def decided(question: Callable[..., Any], *args: Any) -> Any:
    """The answer for this call. The trace then holds for all floats that give the same one."""
    answer = question(*(floats.example(each) if type(each) is HostNumber else each for each in args))
    if any(type(each) is HostNumber for each in args):
        floats.compute(_confirm, question, answer, *args)
    return answer


def _confirm(question: Callable[..., Any], answer: Any, *args: Any) -> None:
    if question(*args) != answer:
        raise ArithmeticError  # which tells the tape that the trace doesn't hold


def leave_to_scipy(bad: Any, what: str) -> None:
    """An ordinary call that fails this check is made again, by SciPy."""
    cure = "" if recording.active().has_transformed else ", or leave out fullgraph=True"
    message = (
        f"What SciPy makes of {what} depends on its algorithm, which no shader follows. "
        f"Replace those values{cure}."
    )
    recording.require_none(as_node(bad), TraceError, message)
