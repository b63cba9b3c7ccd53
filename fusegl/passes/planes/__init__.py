"""Takes apart an array that is written one plane at a time, as a lattice Boltzmann step's populations are.

As one array, each plane's change needs a kernel of its own. As separate arrays, all planes fuse.
"""

from fusegl.ir.graph import Graph
from fusegl.passes.planes.choice import seeds, split_axes
from fusegl.passes.planes.spelling import spelled_out
from fusegl.passes.planes.splitter import split
from fusegl.passes.prune import prune


def in_planes(graph: Graph) -> Graph:
    """The same graph if it has no such array."""
    if not (found := seeds(graph)):
        return graph
    plain = prune(spelled_out(graph, {node.shape for node in found}))
    axes = split_axes(plain)
    return split(plain, axes) if axes else graph
