"""A plan for Graphviz, with the kernels as clusters."""

from fusegl.report.model import Data


def dot(data: Data) -> str:
    raise NotImplementedError
