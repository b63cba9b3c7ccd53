"""Runs ONNX models as jitted functions. It needs the extra `onnx`."""

from fusegl.onnx import backend
from fusegl.onnx._model import Model, load

__all__ = ["Model", "backend", "load"]
