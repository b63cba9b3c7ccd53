"""Derivatives and batches of NumPy functions, by JAX's conventions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fusegl.api.jitted import Jitted
from fusegl.api.options import Options, chosen
from fusegl.api.transformed import TransformedJitted
from fusegl.trace.transforms.calls import Transformed
from fusegl.trace.transforms.derivatives import Gradient, Jvp, Pullback, Vjp
from fusegl.trace.transforms.mapping import Vmap


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """A jitted function that gives the gradient of `fn`, which returns a real scalar.

    argnums: the position of the argument to differentiate by; or several, for a tuple of gradients.
    has_aux: `fn` returns `(scalar, aux)`, and this returns `(gradient, aux)`.
    """
    return _jitted(Gradient(fn, argnums, has_aux, with_value=False))


def value_and_grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Jitted:
    """As `grad`, for `(value, gradient)`, or `((value, aux), gradient)`."""
    return _jitted(Gradient(fn, argnums, has_aux, with_value=True))


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Jitted:
    """A jitted function that gives what `fn` would for each row of its arguments, stacked.

    in_axes: the axis to go along, or None for an argument that all rows share. A tuple has one for each
        positional argument, and may be nested as those are.
    out_axes: where the results get the axis.
    """
    return _jitted(Vmap(fn, in_axes, out_axes))


def jvp(
    fn: Callable[..., Any],
    primals: Sequence[Any] | None = None,
    tangents: Sequence[Any] | None = None,
    has_aux: bool = False,
) -> Any:
    """`fn(*primals)`, and how that changes as they do by `tangents`; with `has_aux`, `aux` comes third.

    Given only `fn`, it returns a jitted function of `primals` and `tangents`, which keeps its plans.
    """
    jitted = _jitted(Jvp(fn, "jvp", has_aux), has_names=False)
    return jitted if primals is None and tangents is None else jitted(primals, tangents)


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`fn(*primals)`, and a function from a cotangent of that to a tuple of theirs; `aux` comes third.

    Given only `fn`, it returns a function of the primals, which keeps its plans.
    """
    forward = _jitted(Vjp(fn, has_aux, partial(_as_result, *_settings(fn))))
    return _pulled(forward, has_aux, *primals) if primals else partial(_pulled, forward, has_aux)


def _pulled(forward: Jitted, has_aux: bool, /, *primals: Any) -> Any:
    value, aux, backward, saved = forward(*primals)
    pullback = partial(backward, saved)
    return (value, pullback, aux) if has_aux else (value, pullback)


def _as_result(device: Any, options: Options, pullback: Pullback) -> Any:
    """A plan hands a partial on as it is, so all of its calls share the pullback's plans."""
    return partial(TransformedJitted(pullback, device, (), options))


def _settings(fn: Any) -> tuple[Any, Options]:
    """A jitted function's carry over."""
    return (
        (fn._requested_device, fn._options)
        if isinstance(fn, Jitted)
        else (None, chosen(None, True, None, None))
    )


def _jitted(transformed: Transformed, has_names: bool = True) -> Jitted:
    fn = transformed.__wrapped__
    device, options = _settings(fn)
    static = fn._parameters.static if isinstance(fn, Jitted) and has_names else ()
    return TransformedJitted(transformed, device, static, options)
