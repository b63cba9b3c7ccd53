"""Real models beside onnxruntime. It downloads them."""

import tempfile
import time
from functools import partial

import onnxruntime

import fusegl
from benchmarks import models
from benchmarks.measure import best_times, print_table
from benchmarks.races import checked, verdict


def run() -> None:
    rows = []
    for name, (make, most_dispatches, most_shaders) in models.MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            path, inputs = make(folder)
            model, options = fusegl.onnx.load(path), onnxruntime.SessionOptions()
            # Its idle threads would otherwise spin through our turn.
            options.add_session_config_entry("session.force_spinning_stop", "1")
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        theirs = partial(session.run, None, inputs)
        start = time.perf_counter()
        ours = checked(
            name, lambda model=model, inputs=inputs: tuple(model(**inputs).values()), tuple(theirs())
        )
        first = time.perf_counter() - start
        times = best_times({"onnxruntime": theirs, "fusegl": ours}, 8, 2)
        ratio, (dispatches, shaders) = (
            times["fusegl"] / times["onnxruntime"],
            models.counts(model.lower(**inputs)),
        )
        cells = (
            *(f"{seconds * 1e3:.0f}" for seconds in times.values()),
            f"{ratio:.1f}",
            str(dispatches),
            str(shaders),
        )
        is_compact = dispatches <= most_dispatches and shaders <= most_shaders
        targets = f"7: {verdict(ratio <= 7)}; counts: {verdict(is_compact)}"
        rows.append([name, *cells, f"{first:.1f}", targets])
    head = ["", "onnxruntime", "fusegl", "ratio", "dispatches", "shaders", "first call, s", "target"]
    print_table("ONNX models: milliseconds", head, rows)
