"""Runs NumPy functions as fused OpenGL shaders."""

import importlib

from fusegl import nn
from fusegl.api import array_methods  # noqa: F401 - it gives Array its operators
from fusegl.api.array import Array, to_device
from fusegl.api.explanation import Explanation
from fusegl.api.jitted import jit
from fusegl.api.loops import fori_loop, scan, while_loop
from fusegl.api.plan import Plan
from fusegl.api.registry import devices, get_device
from fusegl.api.resources import cache_info, clear_caches
from fusegl.api.snippets import elementwise, kernel
from fusegl.api.transforms import grad, jvp, value_and_grad, vjp, vmap
from fusegl.errors import DeviceError, FuseGLError, LimitError, PrecisionWarning, TraceError
from fusegl.ir.spec import Spec
from fusegl.runtime.device import Device
from fusegl.web.exporting import export

__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Explanation",
    "FuseGLError",
    "LimitError",
    "Plan",
    "PrecisionWarning",
    "Spec",
    "TraceError",
    "cache_info",
    "clear_caches",
    "devices",
    "elementwise",
    "export",
    "fori_loop",
    "get_device",
    "grad",
    "jit",
    "jvp",
    "kernel",
    "nn",
    "scan",
    "to_device",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]


def __getattr__(name: str) -> object:
    """`fusegl.onnx` is imported on first use, as it needs an extra."""
    if name == "onnx":
        return importlib.import_module("fusegl.onnx")
    raise AttributeError(f"module 'fusegl' has no attribute {name!r}")
