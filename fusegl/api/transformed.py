"""A jitted function that `grad`, `vmap` or their kin have made. It has a live call of its own."""

from typing import Any

import numpy as np

from fusegl.api.array import Array, to_device
from fusegl.api.demanded import DemandedPlans
from fusegl.api.jitted import Jitted
from fusegl.api.plan import Plan
from fusegl.live.once import call as once
from fusegl.live.queued.breaks import Break
from fusegl.live.whole.call import Refusal
from fusegl.trace import trees


class TransformedJitted(Jitted):
    _runs_plain = False

    def _start(self, is_copy: bool) -> None:
        super()._start(is_copy=True)  # `grad(f)(x)` makes a new one at each call, which must find the shaders
        self._demanded = DemandedPlans(self._name, self._options, self._whole.warn_of_lack)

    def _live(
        self,
        refusal: Refusal,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        plans: dict[Plan, None] | None = None,
        breaks: dict[Any, Break] | None = None,
    ) -> Any:
        result = once.call(self.__wrapped__, args, kwargs, self._demanded.runner(self._own_device, plans))
        devices = [leaf.device for leaf in trees.leaves((args, kwargs)) if type(leaf) is Array]

        def resident(leaf: Any) -> Any:
            return to_device(leaf, devices[0]) if isinstance(leaf, np.ndarray | np.generic) else leaf

        return trees.rebuild(result, resident) if devices else result
