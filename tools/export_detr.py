"""Has PyTorch export the detector facebook/detr-resnet-50 (Apache 2.0): `python -m tools.export_detr FILE`.

The model is written out here, so that it needs no other package. It gives only the objects that it is sure
of, so its outputs' length depends on the picture.
"""

import math
import sys

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional as F

HEADS, WIDTH = 8, 256


class Detector(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = load_file(hf_hub_download("facebook/detr-resnet-50", "model.safetensors"))

    def pair(self, name):
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def linear(self, x, name):
        return F.linear(x, *self.pair(name))

    def normed(self, x, name):
        return F.layer_norm(x, [WIDTH], *self.pair(name))

    def convolved(self, x, convolution, norm, stride=1):
        prefix = "model.backbone.conv_encoder.model"
        weight = self.weights[f"{prefix}.{convolution}.weight"]
        x = F.conv2d(x, weight, stride=stride, padding=int(weight.shape[-1]) // 2)
        mean, variance = (self.weights[f"{prefix}.{norm}.running_{each}"] for each in ("mean", "var"))
        return F.batch_norm(x, mean, variance, *self.pair(f"{prefix}.{norm}"))

    def features(self, x):
        x = F.max_pool2d(self.convolved(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for layer, count in enumerate([3, 4, 6, 3], 1):
            for number in range(count):
                block, stride = f"layer{layer}.{number}", 2 if layer > 1 and not number else 1
                y = self.convolved(x, f"{block}.conv1", f"{block}.bn1").relu()
                y = self.convolved(y, f"{block}.conv2", f"{block}.bn2", stride).relu()
                if not number:
                    x = self.convolved(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
                x = (x + self.convolved(y, f"{block}.conv3", f"{block}.bn3")).relu()
        return F.conv2d(x, *self.pair("model.input_projection"))[0]

    def attended(self, x, queries, keys, values, name):
        q, k, v = (
            self.linear(each, f"{name}.{letter}_proj").reshape(-1, HEADS, WIDTH // HEADS).transpose(0, 1)
            for each, letter in zip((queries, keys, values), "qkv", strict=True)
        )
        mixed = F.scaled_dot_product_attention(q[None], k[None], v[None])[0].transpose(0, 1)
        return self.normed(
            x + self.linear(mixed.reshape(-1, WIDTH), f"{name}.out_proj"), f"{name}_layer_norm"
        )

    def fed_forward(self, x, layer):
        hidden = self.linear(x, f"{layer}.fc1").relu()
        return self.normed(x + self.linear(hidden, f"{layer}.fc2"), f"{layer}.final_layer_norm")

    def forward(self, image, threshold):
        features = self.features(image)
        memory, places = features.flatten(1).T, positions(torch.ones_like(features[0]))
        for layer in (f"model.encoder.layers.{number}" for number in range(6)):
            memory = self.attended(memory, memory + places, memory + places, memory, f"{layer}.self_attn")
            memory = self.fed_forward(memory, layer)
        queries = self.weights["model.query_position_embeddings.weight"]
        x = torch.zeros_like(queries)
        for layer in (f"model.decoder.layers.{number}" for number in range(6)):
            x = self.attended(x, x + queries, x + queries, x, f"{layer}.self_attn")
            x = self.attended(x, x + queries, memory + places, memory, f"{layer}.encoder_attn")
            x = self.fed_forward(x, layer)
        x = self.normed(x, "model.decoder.layernorm")
        scores, labels = self.linear(x, "class_labels_classifier").softmax(-1)[:, :-1].max(-1)
        is_sure = scores > threshold
        boxes = x[is_sure]
        for number in range(2):
            boxes = self.linear(boxes, f"bbox_predictor.layers.{number}").relu()
        return self.linear(boxes, "bbox_predictor.layers.2").sigmoid(), labels[is_sure], scores[is_sure]


def positions(ones):
    """Sines and cosines of each pixel's row, and then of its column."""
    periods, parts = 10000 ** (torch.arange(WIDTH // 4) / (WIDTH // 4)), []
    for axis in (0, 1):
        angles = (ones.cumsum(axis) / ones.sum(axis, keepdim=True) * 2 * math.pi)[..., None] / periods
        parts.append(torch.stack([angles.sin(), angles.cos()], -1).reshape(-1, WIDTH // 2))
    return torch.cat(parts, -1)


if __name__ == "__main__":
    torch.onnx.export(
        Detector(),
        (torch.zeros(1, 3, 64, 96), torch.tensor(0.0)),
        sys.argv[1],
        input_names=["image", "threshold"],
        output_names=["boxes", "labels", "scores"],
        dynamic_axes={"image": {2: "height", 3: "width"}}
        | {name: {0: "objects"} for name in ("boxes", "labels", "scores")},
        opset_version=17,
        dynamo=False,
    )
