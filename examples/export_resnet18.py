"""Writes ResNet-18 as an ONNX file, from timm's ImageNet weights (timm/resnet18.a1_in1k, Apache 2.0).

It needs no PyTorch: the few layers are written out here, with their batch norms left unfolded.
"""

import argparse
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper
from safetensors.numpy import load_file


def export(path: Path) -> Path:
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{op}_{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def normed(x: str, convolution: str, norm: str, stride: int) -> str:
        side = weights[f"{convolution}.weight"].shape[-1]
        x = add("Conv", x, f"{convolution}.weight", strides=[stride] * 2, pads=[side // 2] * 4)
        statistics = (f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var"))
        return add("BatchNormalization", x, *statistics)

    x = add("Relu", normed("images", "conv1", "bn1", 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = add("Relu", normed(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks))
        y = normed(y, f"{block}.conv2", f"{block}.bn2", 1)
        shortcut = normed(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = add("Relu", add("Add", y, shortcut))
    add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    nodes[-1].output[0] = "logits"

    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
        [onnx.numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path("resnet18.onnx"))
    print(export(parser.parse_args().output))
