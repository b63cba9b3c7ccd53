"""Rewrites the table of traceable functions in docs/functions.md from the tracer's registry."""

import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fusegl.trace.registry import FUNCTIONS, METHODS, SCIPY, UFUNC_METHODS

PAGE = Path(__file__).parent.parent / "docs/functions.md"
_NAMESPACES = ("", "fft.", "linalg.", "lib.stride_tricks.")
_ALIASES = {"psi": "digamma"}  # as most people know it
# Not in every NumPy that fusegl supports. The page names them below the table, which is thus the same in all.
_NEWER = ("minmax", "top_k")


def _family(implementation: Any) -> str:
    module = getattr(implementation, "func", implementation).__module__
    return "linalg" if ".linalg." in module else module.rpartition(".")[2]


def table() -> str:
    families = defaultdict(set)
    for prefix in _NAMESPACES:
        module = import_module(f"numpy.{prefix}".rstrip("."))
        public = getattr(module, "__all__", vars(module))  # numexpr adds a name of its own to NumPy
        for name, value in vars(module).items():
            if name in _NEWER or name not in public:
                continue
            if callable(value) and value in FUNCTIONS and (not prefix or vars(np).get(name) is not value):
                families[_family(FUNCTIONS[value])].add(prefix + name)
    rows = {family: sorted(names) for family, names in sorted(families.items())}
    rows["ufunc methods"] = sorted(UFUNC_METHODS)
    rows["ndarray methods"] = sorted(name for name in METHODS if not name.startswith("_"))
    of_scipy = ((module, _ALIASES.get(name, name)) for name in SCIPY for module in SCIPY[name])
    for module, name in sorted(of_scipy):
        rows.setdefault(module, []).append(name)
    lines = (f"| {family} | {' '.join(f'`{name}`' for name in names)} |" for family, names in rows.items())
    return "\n".join(["<!-- table -->", "| Family | Functions |", "|---|---|", *lines, "<!-- end -->"])


if __name__ == "__main__":
    PAGE.write_text(re.sub(r"(?s)<!-- table -->.*<!-- end -->", lambda _: table(), PAGE.read_text()))
