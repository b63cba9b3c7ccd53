"""Exports the character LSTM as one web page, which runs it on the visitor's GPU."""

import argparse
from collections.abc import Callable

import numpy as np
from generate import Model, load, write

import fusegl

PROMPT, LONGEST_PROMPT, LENGTH = b"And the LORD said", 80, 400


def uniforms(seed: np.ndarray, count: int) -> np.ndarray:
    """A hash of each position, as NumPy's generators have no shaders."""
    bits = np.arange(count, dtype=np.uint32) + seed.astype(np.uint32) * np.uint32(count)
    for _ in range(3):
        bits = (bits ^ (bits >> 16)) * np.uint32(0x45D9F3B)
    return (bits >> 8).astype(np.float32) / 2**24


def writer(model: Model) -> Callable[..., np.ndarray]:
    letters = np.frombuffer(model.alphabet.encode("ascii"), np.uint8)
    codes = np.full(256, -1, np.int32)
    codes[letters] = np.arange(len(letters))

    def scribe(prompt: np.ndarray, temperature: float, seed: np.ndarray) -> np.ndarray:
        """A character LSTM goes on from your words, in the voice of the King James Bible."""
        forced = np.full(LENGTH, -1, np.int32)
        forced[: len(prompt)] = codes[prompt]
        warmth = np.maximum(np.float32(temperature), 1e-6)  # the slider goes down to 0
        return letters[write(model.weights, forced, uniforms(seed, LENGTH), warmth)]

    return scribe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", default="scribe.html")
    options = parser.parse_args()
    # The page shows bytes that are text as text.
    prompt = np.frombuffer(PROMPT.ljust(LONGEST_PROMPT, b"\0"), np.uint8)
    fusegl.export(writer(load()), options.output, prompt, 0.7, np.int32(0))
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
