"""Trains a small convolutional network on scikit-learn's 8 by 8 digits.

pip install scikit-learn
python examples/train_digits.py
"""

import argparse
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fusegl
from fusegl import nn

BATCH = 64


def initial_weights(generator):
    def normal(*shape):
        return generator.standard_normal(shape, np.float32) * np.float32(2 / np.prod(shape[1:])) ** 0.5

    return {
        "filters": normal(16, 1, 3, 3),
        "shifts": np.zeros(16, np.float32),
        "dense": normal(10, 16 * 4 * 4),
        "bias": np.zeros(10, np.float32),
    }


def scores(weights, images):
    features = nn.max_pool2d(nn.relu(nn.conv2d(images, weights["filters"], weights["shifts"], padding=1)), 2)
    return features.reshape(len(images), -1) @ weights["dense"].T + weights["bias"]


def loss(weights, images, labels):
    return -nn.log_softmax(scores(weights, images))[np.arange(len(labels)), labels].mean()


@fusegl.jit
def step(weights, velocities, images, labels, rate):
    """Gradient descent with momentum, in place. The gradient and the update are one plan."""
    value, gradients = fusegl.value_and_grad(loss)(weights, images, labels)
    for name, gradient in gradients.items():
        velocities[name] *= 0.9
        velocities[name] += gradient
        weights[name] -= rate * velocities[name]
    return value


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()

    digits, generator = load_digits(), np.random.default_rng(0)
    everything = np.float32(digits.images[:, None] / 16)
    images, held_out, labels, answers = train_test_split(everything, digits.target, random_state=0)
    weights = initial_weights(generator)
    velocities = {name: np.zeros_like(each) for name, each in weights.items()}

    start = time.perf_counter()
    for epoch in range(options.epochs):
        batches = generator.permutation(len(images))[: len(images) // BATCH * BATCH].reshape(-1, BATCH)
        rate = 0.1 * (1 - epoch / options.epochs)
        losses = [step(weights, velocities, images[batch], labels[batch], rate) for batch in batches]
        print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}")
    accuracy = (scores(weights, held_out).argmax(1) == answers).mean()
    print(f"{accuracy:.1%} of {len(answers)} held-out digits, after {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
