"""A plan as a page."""

from fusegl.report.model import Data


def page(data: Data) -> str:
    raise NotImplementedError


def embedded(data: Data) -> str:
    raise NotImplementedError
