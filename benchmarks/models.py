"""Real ONNX models, and their inputs at the benchmark's sizes."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from benchmarks.workloads import normal
from examples.export_resnet18 import export


def minilm(folder, batch=8, tokens=128):
    ids = np.random.default_rng(0).integers(1000, 30_000, (batch, tokens))
    mask = (np.arange(tokens) < tokens - 3 * np.arange(batch)[:, None]).astype(np.int64)
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return path, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


def resnet18(folder, batch=1, side=224):
    return export(Path(folder) / "resnet18.onnx"), {"images": normal(0, batch, 3, side, side)}


# A maker of the file and the inputs, and the most dispatches and distinct shaders.
MODELS = {"MiniLM, 8x128 tokens": (minilm, 70, 20), "ResNet-18, batch 1": (resnet18, 26, 26)}


def counts(plan):
    """Its dispatches, and its distinct shaders."""
    dispatches = sum(len(kernel._program.dispatches) for kernel in plan.kernels)
    return dispatches, len({kernel.source for kernel in plan.kernels})
