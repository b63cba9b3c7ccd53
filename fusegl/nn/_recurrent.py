"""One step of a recurrent network. The weights stack the gates along their first axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.nn._activations import sigmoid, tanh
from fusegl.nn._arrays import floats, quiet, require_shape
from fusegl.nn._dense import dense

Activation = Callable[[Any], Any]


def _require_shapes(gates: int, x: Any, h: Any, w_ih: Any, w_hh: Any, b_ih: Any, b_hh: Any) -> None:
    if not x.ndim or not h.ndim or x.shape[:-1] != h.shape[:-1]:
        raise ValueError(
            f"a cell takes an input [..., in] and a state [..., hidden] with the same leading axes, "
            f"not {x.shape} and {h.shape}"
        )
    rows = gates * h.shape[-1]
    require_shape(f"w_ih, [{gates} * hidden, in],", w_ih, (rows, x.shape[-1]))
    require_shape(f"w_hh, [{gates} * hidden, hidden],", w_hh, (rows, h.shape[-1]))
    require_shape("b_ih", b_ih, (rows,))
    require_shape("b_hh", b_hh, (rows,))


def _gates(count: int, x: Any, weight: Any, bias: Any) -> list[Any]:
    """A product for each gate has the state's shape, so it can share the state's kernel."""
    biases = [None] * count if bias is None else np.split(bias, count)
    return [dense(x, *each) for each in zip(np.split(weight, count), biases, strict=True)]


@quiet
def lstm_cell(
    input: Any,
    hx: tuple[Any, Any],
    w_ih: Any,
    w_hh: Any,
    b_ih: Any = None,
    b_hh: Any = None,
    *,
    gate_activation: Activation = sigmoid,
    activation: Activation = tanh,
) -> tuple[Any, Any]:
    """The next (h, c) from hx = (h, c). The gates are in the order input, forget, cell, output."""
    if not isinstance(hx, tuple | list) or len(hx) != 2:
        raise ValueError("hx must be the pair (h, c)")
    dtype, (x, h, c, w_ih, w_hh, b_ih, b_hh) = floats(input, *hx, w_ih, w_hh, b_ih, b_hh)
    _require_shapes(4, x, h, w_ih, w_hh, b_ih, b_hh)
    require_shape("c, like h,", c, h.shape)
    admit, forget, new, emit = map(np.add, _gates(4, x, w_ih, b_ih), _gates(4, h, w_hh, b_hh))
    c = gate_activation(forget) * c + gate_activation(admit) * activation(new)
    h = gate_activation(emit) * activation(c)
    return h.astype(dtype, copy=False), c.astype(dtype, copy=False)


@quiet
def gru_cell(
    input: Any,
    hx: Any,
    w_ih: Any,
    w_hh: Any,
    b_ih: Any = None,
    b_hh: Any = None,
    *,
    gate_activation: Activation = sigmoid,
    activation: Activation = tanh,
) -> Any:
    """The next state from `hx`. The gates are in the order reset, update, new."""
    dtype, (x, h, w_ih, w_hh, b_ih, b_hh) = floats(input, hx, w_ih, w_hh, b_ih, b_hh)
    _require_shapes(3, x, h, w_ih, w_hh, b_ih, b_hh)
    x_reset, x_update, x_new = _gates(3, x, w_ih, b_ih)
    h_reset, h_update, h_new = _gates(3, h, w_hh, b_hh)
    new = activation(x_new + gate_activation(x_reset + h_reset) * h_new)
    return (new + gate_activation(x_update + h_update) * (h - new)).astype(dtype, copy=False)
