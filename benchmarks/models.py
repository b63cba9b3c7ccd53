"""Real ONNX models, and their inputs at the benchmark's sizes."""

import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from skimage.data import chelsea

from benchmarks.workloads import normal
from examples.export_resnet18 import export


def minilm(folder, batch=8, tokens=128):
    ids = np.random.default_rng(0).integers(1000, 30_000, (batch, tokens))
    mask = (np.arange(tokens) < tokens - 3 * np.arange(batch)[:, None]).astype(np.int64)
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return path, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


def resnet18(folder, batch=1, side=224):
    return export(Path(folder) / "resnet18.onnx"), {"images": normal(0, batch, 3, side, side)}


def detr():
    """A photograph of a cat."""
    path = Path(__file__).parents[1] / ".venv/detr.onnx"
    if not path.exists():
        raise FileNotFoundError("DETR has to be exported first: run `make .venv/detr.onnx`")
    photo = (chelsea() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return path, {"image": np.float32(photo.transpose(2, 0, 1)[None]), "threshold": np.array(0.5, np.float32)}


def piper(text=" hello world"):
    """With its noise turned off. How long it speaks depends on what it says."""
    repository, name = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = json.loads(Path(hf_hub_download(repository, f"{name}.json")).read_text("utf-8"))
    ids = [settings["phoneme_id_map"][each][0] for each in f"^{'_'.join(text)}_$"]
    inputs = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.float32([0, 1, 0]),
    }
    return hf_hub_download(repository, name), inputs


# A maker of the file and the inputs, and the most dispatches and distinct shaders.
MODELS = {"MiniLM, 8x128 tokens": (minilm, 70, 20), "ResNet-18, batch 1": (resnet18, 26, 26)}


def counts(plan):
    """Its dispatches, and its distinct shaders."""
    dispatches = sum(len(kernel._program.dispatches) for kernel in plan.kernels)
    return dispatches, len({kernel.source for kernel in plan.kernels})
