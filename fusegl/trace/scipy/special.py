"""`scipy.special`: its ufuncs, each of which is one op, and the softmax family."""

import math
import sys
from functools import partial
from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.shape import broadcast_shape
from fusegl.ir.spec import Spec
from fusegl.trace import recording
from fusegl.trace.call_times import host_takes
from fusegl.trace.functions import ufuncs
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import as_node, hollow, traced
from fusegl.trace.registry import implements_scipy
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

# The nanoseconds that SciPy takes for an element, of float32 too, which it computes in float64.
_UFUNCS = {
    "erf": 14,
    "erfc": 16,
    "erfinv": 20,
    "expit": 6,
    "logit": 20,
    "ndtr": 14,
    "log_ndtr": 29,
    "ndtri": 19,
    "gamma": 18,
    "gammaln": 24,
    "psi": 18,
    "xlogy": 8,
    "i0": 65,
    "i0e": 57,
    "i1": 67,
    "j0": 18,
    "j1": 18,
}
_OPS = {"expit": "sigmoid", "psi": "digamma"}  # the others have SciPy's names
_CALL, _COMPLEX = 600, 100  # to start a ufunc, and for a complex element
_LOGSUMEXP_CALL, _LOGSUMEXP_BYTE = 80_000, 2.2


def _scipy(name: str) -> Any:
    return getattr(sys.modules["scipy.special"], name)


def _ufunc(name: str, *args: Any, **options: Any) -> Any:
    return ufuncs.call(_scipy(name), *args, rule=partial(_elementwise, name), **options)


def _elementwise(name: str, *nodes: Node) -> Node:
    shape, dtype = broadcast_shape(*(node.shape for node in nodes)), nodes[0].dtype
    if dtype.kind == "c":
        (result,) = _on_host(name, [*map(Tracer, nodes)], [Spec(shape, dtype)])
        return as_node(result)
    with host_takes(_CALL + math.prod(shape) * _UFUNCS[name]):
        return recording.apply(_OPS.get(name, name), *nodes)


for _name in _UFUNCS:
    implements_scipy(f"special.{_name}")(partial(_ufunc, _name))


def _on_host(name: str, args: list[Any], results: list[Spec]) -> list[Any]:
    nanoseconds = _CALL + max(results[0].size, args[0].size) * _COMPLEX
    reason = "There is no shader for scipy.special of complex numbers."
    return host_call(f"scipy.special.{name}", args, {}, results, nanoseconds=nanoseconds, reason=reason)


def _held(shift: Any) -> Any:
    """It needs no derivative, as it cancels."""
    return differentiated_as(shift, lambda: np.zeros_like(shift))


@implements_scipy("special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    _scipy("softmax")(tiny(x), axis)
    x = traced(x)
    weights = np.exp(x - _held(np.max(x, axis, keepdims=True)))
    return weights / np.sum(weights, axis, keepdims=True)


@implements_scipy("special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    _scipy("log_softmax")(tiny(x), axis)
    x = traced(x)
    top = _held(np.max(x, axis, keepdims=True))
    shifted = x - np.where(np.isfinite(top), top, 0)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@implements_scipy("special.logsumexp")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    samples = _scipy("logsumexp")(tiny(a), axis, tiny(b), keepdims, return_sign=True)
    dtype = samples[1].dtype
    a = np.atleast_1d(traced(a, dtype))
    if b is not None:
        a, b = np.broadcast_arrays(a, traced(b, dtype))
    if not a.size:
        known = _scipy("logsumexp")(hollow(a), axis, None, keepdims, return_sign=True)
        results = [Tracer(as_node(each), scalar=True) for each in known]
    elif dtype.kind == "c":
        shape = np.sum(a, axis, keepdims=bool(keepdims)).shape
        specs = [Spec(shape, each.dtype) for each in samples] if return_sign else [Spec(shape, dtype)]
        results = _on_host("logsumexp", [a, axis, b, bool(keepdims), bool(return_sign)], specs)
    else:
        with host_takes(_LOGSUMEXP_CALL + a.nbytes * _LOGSUMEXP_BYTE):
            kept = _log_sum(a, axis) if b is None else _weighted_log_sum(a, b, axis, bool(return_sign))
            results = [each if keepdims else np.squeeze(each, axis)[()] for each in kept]
    if a.size and recording.active().is_differentiated:
        plain = _plain_log_sum(a, b, axis, bool(return_sign))
        pairs = zip(results, plain, strict=False)
        results = [differentiated_as(own, partial(np.reshape, other, own.shape)) for own, other in pairs]
    return tuple(results) if return_sign else results[0]


def _plain_log_sum(a: Any, b: Any, axis: Any, signed: bool) -> tuple[Any, Any]:
    """For derivatives: it treats the largest term like the others, and a weight of 0 like any."""
    top = np.max(a.real if b is None else np.where(b == 0, -np.inf, a.real), axis, keepdims=True)
    top = _held(np.where(top == -np.inf, 0, top))
    terms = np.exp(a - top)
    if b is not None:
        terms = Tracer(recording.apply("chain", as_node(b), as_node(terms)))
    total = np.sum(terms, axis, keepdims=True)
    return top + np.log(abs(total) if signed else total), np.sign(total)


def _scaled_terms(a: Any, axis: Any) -> tuple[Any, Any, Any]:
    """The largest exponent, the terms over the largest, and which of those round to 1."""
    top = np.max(a, axis, keepdims=True)
    shifted = a - top
    return top, np.exp(shifted), shifted > -np.finfo(a.dtype).eps / 4


def _log_sum(a: Any, axis: Any) -> tuple[Any, Any]:
    """With the sum's sign. The largest term is kept out of the sum, where it would round away the others."""
    top, terms, is_top = _scaled_terms(a, axis)
    ties = np.sum(is_top, axis, a.dtype, keepdims=True) - 1
    rest = np.sum(np.where(is_top, 0, terms), axis, keepdims=True)
    logarithm = np.where(np.isfinite(top), top + np.log1p(ties + rest), top)
    return logarithm, np.where(np.isnan(top), top, top > -np.inf)


def _weighted_log_sum(a: Any, b: Any, axis: Any, signed: bool) -> tuple[Any, Any]:
    """The same with weights. Unless it is `signed`, a negative sum gives NaN."""
    top, terms, is_top = _scaled_terms(np.where(b == 0, -np.inf, a), axis)
    lead = np.sum(np.where(is_top, b, 0), axis, keepdims=True)
    ratio = np.sum(np.where(is_top, 0, b * terms), axis, keepdims=True) / lead
    sign = np.sign(lead) * np.sign(1 + ratio)
    logarithm = np.log1p(np.where(ratio < -1, -2 - ratio, ratio)) + np.log(abs(lead)) + top

    # Where that fails, SciPy takes the plain formula. Elsewhere its sum is left out, as it may underflow.
    holds = np.isfinite(logarithm) & (signed | (sign > 0))
    plain = np.where(holds, 1, np.sum(b * np.exp(a), axis, keepdims=True))
    plain_logarithm = np.log(abs(plain) if signed else plain)
    return np.where(holds, logarithm, plain_logarithm), np.where(holds, sign, np.sign(plain))
