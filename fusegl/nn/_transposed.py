"""Transposed convolution, as plain convolutions whose results are interleaved.

Along an axis, input `i` and tap `k` add to output `i * stride + k * dilation`. The outputs with one
remainder by the stride, a phase, are a convolution of the input with some of the taps. So no zeros are
inserted, and none are multiplied.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fusegl.nn._arrays import floats, quiet
from fusegl.nn._convolution import biased, convolve, require_channels, require_weight
from fusegl.nn._windows import Padding, Sizes, batched, per_axis, spans, windows


class _Phases(NamedTuple):
    """Neighbouring phases of one axis with equally many taps. They are channels of one convolution."""

    first: int  # the first one's first tap
    width: int  # how many there are
    period: int  # from one of a phase's taps to its next
    dilation: int  # of their convolution
    row: int  # their first output is at `row * stride + column`
    column: int


def _phases(size: int, stride: int, dilation: int) -> list[_Phases]:
    shared = math.gcd(stride, dilation)
    period = stride // shared
    count = min(size, period)
    # Dilation parts the phases. Without it, those before `size % period` have one more tap than the rest.
    cuts = range(count + 1) if dilation > 1 else sorted({0, size % period, count})
    return [
        _Phases(first, stop - first, period, dilation // shared, *divmod(first * dilation, stride))
        for first, stop in itertools.pairwise(cuts)
    ]


def _convolve_phases(x: Any, weight: Any, phases: Sequence[_Phases], groups: int) -> Any:
    """Gives [batch, out, rows, width, rows, width, ...], with a pair for each spatial axis."""
    rank, (channels, outputs) = len(phases), weight.shape[:2]
    firsts, widths, periods, dilations, _, _ = zip(*phases, strict=True)
    weight = weight[..., *(slice(first, None) for first in firsts)]
    weight = windows(weight, widths, periods, [(0, 0)] * rank, [1] * rank)
    taps = weight.shape[2 : 2 + rank]
    weight = np.flip(weight, tuple(range(2, 2 + rank)))
    weight = weight.reshape(groups, channels // groups, outputs, *taps, *widths)
    weight = weight.transpose(0, 2, *range(3 + rank, 3 + 2 * rank), 1, *range(3, 3 + rank))
    padding = [(span - 1, span - 1) for span in spans(taps, dilations)]
    y = convolve(x, weight.reshape(-1, channels // groups, *taps), [1] * rank, padding, dilations, groups)
    y = y.reshape(len(x), groups * outputs, *widths, *y.shape[2:])
    return y.transpose(0, 1, *(axis for each in range(2, 2 + rank) for axis in (each + rank, each)))


def convolve_transposed(
    x: Any, weight: Any, strides: Sequence[int], padding: Padding, dilations: Sequence[int], groups: int
) -> Any:
    """[batch, in, *spatial] and [in, out / groups, *kernel] give [batch, out, *positions].

    `padding` is cut from the whole result. After an axis it may be negative, which adds zeros.
    """
    kernel, leading = weight.shape[2:], (len(x), weight.shape[1] * groups)
    grid, kept = [], []
    for extent, stride, span, (before, after) in zip(
        x.shape[2:], strides, spans(kernel, dilations), padding, strict=True
    ):
        whole = (extent - 1) * stride + span
        if before + after >= whole:
            raise ValueError(f"the padding cuts {before + after} from an axis whose result has only {whole}")
        grid.append((math.ceil(max(whole, whole - after) / stride), stride))
        kept.append(slice(before, whole - after))
    y: Any = np.zeros_like(x, shape=(*leading, *itertools.chain(*grid)), order="C")
    for phases in itertools.product(*map(_phases, kernel, strides, dilations)):
        part = _convolve_phases(x, weight, phases, groups)
        starts = [start for each in phases for start in (each.row, each.column)]
        y[..., *(slice(start, start + n) for start, n in zip(starts, part.shape[2:], strict=True))] = part
    return y.reshape(*leading, *map(math.prod, grid))[..., *kept]


@quiet
def _conv_transpose(
    rank: int,
    input: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Any:
    dtype, (input, weight, bias) = floats(input, weight, bias)
    x = batched(input, rank)
    require_weight(weight, rank, groups, "in, out / groups")
    require_channels(x, len(weight), weight, groups)
    strides, dilations = per_axis("stride", stride, rank), per_axis("dilation", dilation, rank)
    cuts = per_axis("padding", padding, rank, least=0)
    extras = per_axis("output_padding", output_padding, rank, least=0)
    if any(extra >= max(steps) for extra, *steps in zip(extras, strides, dilations, strict=True)):
        raise ValueError(f"output_padding {extras} must be smaller than the stride or the dilation")
    sides = [(cut, cut - extra) for cut, extra in zip(cuts, extras, strict=True)]
    y = biased(convolve_transposed(x, weight, strides, sides, dilations, groups), bias).astype(dtype)
    return y if x is input else y[0]


def conv_transpose1d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Any:
    """The transpose of `conv1d`, with a weight [in, out / groups, *kernel]."""
    return _conv_transpose(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Any:
    """The transpose of `conv2d`, with a weight [in, out / groups, *kernel]."""
    return _conv_transpose(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Any:
    """The transpose of `conv3d`, with a weight [in, out / groups, *kernel]."""
    return _conv_transpose(3, input, weight, bias, stride, padding, output_padding, groups, dilation)
