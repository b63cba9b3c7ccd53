"""A jitted function that `grad`, `vmap` or their kin have made."""

from fusegl.api.jitted import Jitted


class TransformedJitted(Jitted):
    _runs_plain = False

    def _start(self, is_copy: bool) -> None:
        super()._start(is_copy=True)  # `grad(f)(x)` makes a new one at each call, which must find the shaders
