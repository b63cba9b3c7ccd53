"""What a node can do: a class for each primitive, with its fields, traits, type rule and NumPy reference."""

from fusegl.ir.primitives.base import Primitive
from fusegl.ir.primitives.computing import (
    LONGEST_REDUCTION,
    Apply,
    Bitcast,
    Cast,
    Check,
    ComplexElementwise,
    Elementwise,
    Reduce,
    UserElementwise,
    UserGLSL,
    UserKernel,
)
from fusegl.ir.primitives.host import HostCall
from fusegl.ir.primitives.loops import Carry, Final, Loop, LoopEnd, LoopIndex, Stack, depth
from fusegl.ir.primitives.moving import Change, Combine, Gather, Join, Materialize, Scatter, Update, View
from fusegl.ir.primitives.pairs import AsComplex, AsPairs
from fusegl.ir.primitives.sources import (
    CallArray,
    CallNumber,
    Constant,
    DynamicIota,
    Full,
    Input,
    Iota,
    Parameter,
    Uniform,
)

__all__ = [
    "LONGEST_REDUCTION",
    "Apply",
    "AsComplex",
    "AsPairs",
    "Bitcast",
    "CallArray",
    "CallNumber",
    "Carry",
    "Cast",
    "Change",
    "Check",
    "Combine",
    "ComplexElementwise",
    "Constant",
    "DynamicIota",
    "Elementwise",
    "Final",
    "Full",
    "Gather",
    "HostCall",
    "Input",
    "Iota",
    "Join",
    "Loop",
    "LoopEnd",
    "LoopIndex",
    "Materialize",
    "Parameter",
    "Primitive",
    "Reduce",
    "Scatter",
    "Stack",
    "Uniform",
    "Update",
    "UserElementwise",
    "UserGLSL",
    "UserKernel",
    "View",
    "depth",
]
