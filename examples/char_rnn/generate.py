"""Continues a prompt with a character LSTM, written as plain NumPy inside one `fusegl.scan`.

The default weights were trained on the King James Bible, which is in the public domain.
"""

import argparse
import sys
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fusegl

VERSION = 1
WEIGHTS = Path(__file__).with_name("weights.npz")

State = tuple[np.ndarray, np.ndarray]


class Weights(NamedTuple):
    w: np.ndarray
    u: np.ndarray
    b: np.ndarray
    dense: np.ndarray
    bias: np.ndarray


class Model(NamedTuple):
    alphabet: str
    weights: Weights


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def lstm(weights: Weights, x: np.ndarray, h: np.ndarray, c: np.ndarray) -> State:
    i, f, g, o = np.split(x @ weights.w + h @ weights.u + weights.b, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def sample(logits: np.ndarray, uniform: np.ndarray, temperature: float) -> np.ndarray:
    """The index at which the cumulative softmax of `logits / temperature` first exceeds `uniform`."""
    cumulative = np.cumsum(np.exp((logits - logits.max()) / temperature))
    # The last entry is not counted, so no rounding can take the index out of range.
    return np.sum(cumulative[:-1] <= uniform * cumulative[-1], dtype=np.int32)


@fusegl.jit
def write(weights: Weights, forced: np.ndarray, uniforms: np.ndarray, temperature: float) -> np.ndarray:
    """One code for each step: the forced one, or a sampled one where that is -1."""
    hidden, letters = weights.dense.shape

    def step(state: State, inputs: tuple[np.ndarray, np.ndarray]) -> tuple[State, np.ndarray]:
        (h, c), (given, uniform) = state, inputs
        code = np.where(given >= 0, given, sample(h @ weights.dense + weights.bias, uniform, temperature))
        one_hot = (np.arange(letters, dtype=np.int32) == code).astype(np.float32)
        return lstm(weights, one_hot, h, c), code

    start = np.zeros(hidden, np.float32), np.zeros(hidden, np.float32)
    return fusegl.scan(step, start, (forced, uniforms))[1]


def load(path: Path = WEIGHTS) -> Model:
    """Reads a file that train.py wrote."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        version = arrays["version"].tolist()
        if version == VERSION:
            weights = Weights(*(arrays[name].astype(np.float32) for name in Weights._fields))
            return Model("".join(map(chr, arrays["alphabet"])), weights)
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a weights file from train.py") from error
    raise ValueError(f"{path} has version {version!r}, and this script reads version {VERSION}")


def arguments(
    model: Model, prompt: str, length: int, temperature: float, seed: int
) -> tuple[Weights, np.ndarray, np.ndarray, float]:
    """What `write` takes to add `length` characters to the prompt."""
    if not prompt:
        raise ValueError("the prompt is empty")
    if unknown := [letter for letter in prompt if letter not in model.alphabet]:
        raise ValueError(f"the prompt has {unknown[0]!r}, which is not in the alphabet {model.alphabet!r}")
    if not temperature > 0:
        raise ValueError(f"the temperature must be positive, not {temperature}")
    if length < 0:
        raise ValueError(f"the length must be 0 or more, not {length}")
    if seed < 0:
        raise ValueError(f"the seed must be 0 or more, not {seed}")
    forced = np.full(len(prompt) + length, -1, np.int32)
    forced[: len(prompt)] = [model.alphabet.index(letter) for letter in prompt]
    uniforms = np.random.default_rng(seed).random(len(forced), np.float32)
    # Beyond these bounds the text no longer changes, and dividing in float32 would overflow.
    return model.weights, forced, uniforms, float(np.clip(temperature, 1e-30, 1e30))


def generate(
    model: Model, prompt: str, length: int = 400, temperature: float = 0.7, seed: int = 0, numpy: bool = False
) -> str:
    """The prompt and `length` more characters. With `numpy`, the same function runs undecorated."""
    function = write.__wrapped__ if numpy else write
    codes = function(*arguments(model, prompt, length, temperature, seed))
    return "".join(model.alphabet[code] for code in codes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--length", type=int, default=400, help="characters to add (default 400)")
    parser.add_argument("--temperature", type=float, default=0.7, help="higher is wilder (default 0.7)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="a file that train.py wrote")
    parser.add_argument("--numpy", action="store_true", help="run the same function undecorated")
    options = parser.parse_args()
    model = load(options.weights)
    print(generate(model, options.prompt, options.length, options.temperature, options.seed, options.numpy))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, MemoryError, fusegl.FuseGLError) as error:
        sys.exit(f"error: {error}")
