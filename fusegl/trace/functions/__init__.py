"""NumPy's functions, written in the primitives. Importing a module fills the tracer's tables."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
