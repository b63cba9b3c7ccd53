"""Real models beside onnxruntime. It downloads them."""

import os
import tempfile
import time
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime

import fusegl
from benchmarks import models
from benchmarks.measure import best_times, print_table
from benchmarks.races import checked, verdict, wrong

_TARGETS = 1.8, 2.2  # times onnxruntime's
_REST = 0.3  # seconds, for BLAS's idle threads to stop spinning before the other's turn


def loaded(path: Any) -> tuple[Any, Any]:
    with patch.dict(os.environ, FUSEGL_STRICT=""):  # with host calls, as users have it
        model = fusegl.onnx.load(path)
    options = onnxruntime.SessionOptions()
    # Its idle threads would otherwise spin through our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return model, onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def with_breaks() -> None:
    rows = []
    for name, (path, inputs) in {"DETR, 451x300": models.detr(), "Piper, two words": models.piper()}.items():
        model, session = loaded(path)
        theirs, ours = partial(session.run, None, inputs), partial(model, **inputs)
        start = time.perf_counter()
        if not all(map(partial(np.allclose, rtol=0, atol=1e-3), ours().values(), theirs())):
            wrong.append(name)
        first = time.perf_counter() - start
        times = best_times({"onnxruntime": theirs, "fusegl": ours}, 3, 3, rest=_REST)
        rows.append([name, *(f"{seconds * 1e3:.0f}" for seconds in times.values()), f"{first:.1f}"])
    print_table("ONNX models with breaks: milliseconds", ["", "onnxruntime", "fusegl", "first call, s"], rows)


def run() -> None:
    rows = []
    for (name, (make, *_)), target in zip(models.MODELS.items(), _TARGETS, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            path, inputs = make(folder)
            model, session = loaded(path)
        theirs = partial(session.run, None, inputs)
        start = time.perf_counter()
        ours = checked(
            name, lambda model=model, inputs=inputs: tuple(model(**inputs).values()), tuple(theirs())
        )
        first = time.perf_counter() - start
        times = best_times({"onnxruntime": theirs, "fusegl": ours}, 6, 5, rest=_REST)
        ratio, kernels = times["fusegl"] / times["onnxruntime"], model.lower(**inputs).kernels
        on_host = sum(kernel.on_host for kernel in kernels)
        rows.append(
            [
                name,
                *(f"{seconds * 1e3:.0f}" for seconds in times.values()),
                f"{ratio:.2f} of {target}: {verdict(ratio <= target)}",
                f"{len(kernels) - on_host} and {on_host}",
                f"{first:.1f} of 5: {verdict(first < 5)}",
            ]
        )
    head = ["", "onnxruntime", "fusegl", "ratio", "shader kernels and host calls", "first call, s"]
    print_table("ONNX models: milliseconds", head, rows)
    with_breaks()
