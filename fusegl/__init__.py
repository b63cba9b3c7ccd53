"""Runs NumPy functions as fused OpenGL shaders."""

from fusegl import nn
from fusegl.backends.array import Array, to_device
from fusegl.backends.device import Device
from fusegl.backends.registry import devices, get_device
from fusegl.errors import DeviceError, FuseGLError, LimitError, PrecisionWarning, TraceError
from fusegl.ir.spec import Spec
from fusegl.jitted import jit
from fusegl.loops import fori_loop, scan, while_loop
from fusegl.plan import Plan
from fusegl.snippets import elementwise, kernel

__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "FuseGLError",
    "LimitError",
    "Plan",
    "PrecisionWarning",
    "Spec",
    "TraceError",
    "devices",
    "elementwise",
    "fori_loop",
    "get_device",
    "jit",
    "kernel",
    "nn",
    "scan",
    "to_device",
    "while_loop",
]
