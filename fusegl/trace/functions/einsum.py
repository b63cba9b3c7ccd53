"""`np.einsum`, and the other products of many operands."""

import sys
from collections import Counter
from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np

from fusegl.ir.composites.contraction import Labels, Term, contract
from fusegl.ir.graph import Node
from fusegl.ir.shape import broadcast_shape
from fusegl.trace import tracer
from fusegl.trace.functions.parts import folds
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_array, as_node, deliver_exactly, traced
from fusegl.trace.recording import builder, cast, constant, supported
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


@implements(np.einsum)
def einsum(*args: Any, out: Any = None, optimize: Any = False, **options: Any) -> Any:
    positions = range(1, len(args)) if isinstance(args[0], str) else range(0, len(args) - 1, 2)
    nodes = {position: as_node(args[position]) for position in positions}
    # Whether NumPy gives a scalar or a 0-d array depends on which extents are 1.
    samples = [tiny(nodes[position], 2) if position in nodes else arg for position, arg in enumerate(args)]
    model = as_user(np.einsum, *samples, out=tiny(out, 2), optimize=optimize, **options)
    dtypes = (each.dtype for each in (*nodes.values(), out) if each is not None)
    dtype = supported(np.result_type(*dtypes) if options.get("dtype") is None else np.dtype(options["dtype"]))
    terms, result = _terms([*nodes.values()], *_subscripts(args))
    if len(terms) == 1 and np.may_share_memory(model, samples[positions[0]]):
        return _view(as_array(args[positions[0]]), terms[0][1], result)
    node = _pairwise(terms, result, dtype)
    return Tracer(node) if out is None and isinstance(model, np.ndarray) else deliver_exactly(node, out)


def _view(a: Tracer, labels: Labels, result: Labels) -> Tracer:
    """With nothing to sum, the result is a view, and even a diagonal can be written through it."""
    layout = tracer.layout(a)
    strides: Counter[Hashable] = Counter()
    for label, stride in zip(labels, layout.strides, strict=True):
        strides[label] += stride
    return tracer.view(a, layout.with_axes([(a.shape[labels.index(each)], strides[each]) for each in result]))


def _subscripts(args: tuple[Any, ...]) -> tuple[list[list[Any]], list[Any] | None]:
    """A list of letters for each operand, and for the result if it is given. A dot is an ellipsis."""
    if isinstance(args[0], str):
        inputs, arrow, output = args[0].replace(" ", "").replace("...", ".").partition("->")
        return [list(each) for each in inputs.split(",")], list(output) if arrow else None
    return [_letters(each) for each in args[1::2]], _letters(args[-1]) if len(args) % 2 else None


def _letters(sublist: Any) -> list[Any]:
    return ["." if label is ... else chr(ord("A") + label) for label in sublist]


def _terms(nodes: list[Node], inputs: list[list[Any]], output: list[Any] | None) -> tuple[list[Term], Labels]:
    """The axes of an ellipsis are labelled -1, -2 and so on from its end, which is how they broadcast."""

    def expanded(letters: list[Any], count: int) -> list[Hashable]:
        return [label for letter in letters for label in (range(-count, 0) if letter == "." else [letter])]

    counts = [
        len(x.shape) - len(letters) + letters.count(".") for x, letters in zip(nodes, inputs, strict=True)
    ]
    terms: list[Term] = list(zip(nodes, map(expanded, inputs, counts), strict=True))
    if output is None:
        uses = Counter(letter for letters in inputs for letter in letters if letter != ".")
        output = [".", *sorted(letter for letter in uses if uses[letter] == 1)]
    shapes: dict[Hashable, tuple[int, ...]] = {}
    for node, labels in terms:
        for label, extent in zip(labels, node.shape, strict=True):
            if extent != node.shape[labels.index(label)]:
                raise ValueError(f"dimensions in an operand for collapsing index {label!r} don't match")
            shapes[label] = broadcast_shape(shapes.get(label, ()), (extent,))
    return terms, expanded(output, max(counts))


def _pairwise(terms: list[Term], result: Labels, dtype: np.dtype) -> Node:
    """Contracts in a cheap order: one loop over all the labels can cost a higher power of the size."""

    def contracted(chosen: list[Term], others: list[Term]) -> Term:
        needed = dict.fromkeys([*result, *(label for _, labels in others for label in labels)])
        present = dict.fromkeys(label for _, labels in chosen for label in labels)
        labels = [label for label in present if label in needed] if others else result
        return contract(builder(), chosen, labels, dtype), labels

    folds.doubt_float16(dtype)
    if len(terms) > 1:  # first the labels that only one operand has
        terms = [contracted([term], terms[:i] + terms[i + 1 :]) for i, term in enumerate(terms)]
    for step in _path(terms, result):
        others = [term for i, term in enumerate(terms) if i not in step]
        terms = [*others, contracted([terms[i] for i in step], others)]
    return terms[0][0]


def _path(terms: list[Term], result: Labels) -> list[Any]:
    """For each step, the positions of the terms that it contracts. Its result goes at the end."""
    if len(terms) <= 2:
        return [range(len(terms))]
    known = list(dict.fromkeys(label for _, labels in terms for label in labels))
    args: list[Any] = []
    for node, labels in terms:
        args += np.broadcast_to(0, node.shape), [known.index(label) for label in labels]
    method = "optimal" if len(terms) <= 5 else "greedy"
    search: Any = method, sys.maxsize  # with no limit on the size of a step's result
    return np.einsum_path(*args, [known.index(label) for label in result], optimize=search)[0][1:]


@implements(np.einsum_path)
def einsum_path(*args: Any, **options: Any) -> Any:
    return np.einsum_path(*(np.broadcast_to(0, x.shape) if type(x) is Tracer else x for x in args), **options)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    arrays = [traced(each) for each in arrays]
    dtype = np.linalg.multi_dot([tiny(each) for each in arrays], out=tiny(out)).dtype
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1], out)
    for a, b in pairwise(arrays):
        if a.shape[-1] != b.shape[0]:
            raise ValueError(f"shapes {a.shape} and {b.shape} not aligned")
    first, last = arrays[0], arrays[-1]
    terms: list[Term] = [(as_node(each), [i, i + 1]) for i, each in enumerate(arrays)]
    outer = [0, len(arrays)]
    if first.ndim == 1:
        terms[0] = as_node(first), [1]
        outer.remove(0)
    if last.ndim == 1:
        terms[-1] = as_node(last), [len(arrays) - 1]
        outer.remove(len(arrays))
    return deliver_exactly(_pairwise(terms, outer, dtype), out)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    np.linalg.matrix_power(tiny(a), n)
    if n < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n == 0:
        dtype = supported(a.dtype)
        return Tracer(cast(constant(np.eye(a.shape[-1]), dtype), dtype, a.shape))
    if n == 1:
        return a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half
