"""The compiler by itself: from a function and a `Limits` to shaders, with no driver."""

import subprocess
from itertools import product

from fusegl import Spec
from fusegl.compile import compile_kernels, into_kernels, optimize
from fusegl.limits import Limits, Workaround
from fusegl.live.whole.call import trace
from fusegl.trace.arguments import Arguments, Parameters

LLVMPIPE = Limits()
GPU_LIKE = Limits(software=False, texture_reads=False, blocks=8, alignment=256)
FRAGMENT = Limits(glsl="400", array_bytes=1 << 30)
_EVERY_WORKAROUND = frozenset(product(Workaround, ["f32"]))
# One of each class of device. The last is WebGL2, on a GPU that has every fault.
TARGETS = {
    "llvmpipe": LLVMPIPE,
    "gpu": GPU_LIKE,
    "fragment": FRAGMENT,
    "es": Limits(glsl="300 es", software=False, float64=False, workarounds=_EVERY_WORKAROUND),
}


def floats(*shape):
    return Spec(shape, "float32")


def traced(function, *args):
    return trace(function, Arguments(Parameters(function, ()), args, {})).graph


def lower(function, *args, limits=LLVMPIPE, fuse=True, host_calls=False):
    graph = traced(function, *args)
    fused = into_kernels(optimize(graph, fuse), limits, fused=fuse, host_calls=host_calls)
    return compile_kernels("f", graph, fused, doubles=limits.float64)


def labels(graph):
    """The ops that it computes, in order."""
    return [node.label for node in graph.nodes if node.args]


def _stage(source):
    if "local_size_x" in source:
        return "comp"
    return "vert" if "gl_Position" in source else "frag"


def validate_glsl(sources, folder):
    """Mesa accepts GLSL that other drivers don't. Takes one shader, or many."""
    paths = []
    for number, source in enumerate([sources] if isinstance(sources, str) else sources):
        paths.append(folder / f"{number}.{_stage(source)}")
        paths[-1].write_text(source)
    done = subprocess.run(["glslangValidator", *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
