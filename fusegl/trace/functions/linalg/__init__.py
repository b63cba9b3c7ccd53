"""The solvers and decompositions of `np.linalg`."""

from fusegl.trace.functions.linalg import decompositions, solvers  # noqa: F401
