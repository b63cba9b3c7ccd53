"""The fully connected layer."""

from typing import Any

from fusegl.nn._arrays import affine, floats, quiet, require_shape


@quiet
def dense(input: Any, weight: Any, bias: Any = None) -> Any:
    """input @ weight.T + bias, for a weight of shape [out, in]. This is torch's `linear`."""
    dtype, (x, weight, bias) = floats(input, weight, bias)
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"dense takes an input [..., in] and a weight [out, in], not {x.shape} and {weight.shape}"
        )
    require_shape("bias", bias, weight.shape[:1])
    return affine(x @ weight.T, None, bias).astype(dtype, copy=False)
