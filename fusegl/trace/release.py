"""What follows the installed release of NumPy: its version and its new functions."""

from typing import Any

import numpy as np

# For the few changes that a call on small arrays doesn't show.
NUMPY = tuple(int(part) for part in np.__version__.split(".")[:2])


def if_present(name: str) -> list[Any]:
    """NumPy's function of this name, for `implements`; nothing in a release that lacks it."""
    return [vars(np)[name]] if name in vars(np) else []
