"""Finds the sentences that mean most nearly what a query means, with all-MiniLM-L6-v2 (Apache 2.0)."""

import argparse
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import fusegl

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCH, STEP = 8, 32  # batches are padded to a few shapes, as each is compiled
SENTENCES = [
    "The kitten slept on the windowsill all afternoon.",
    "Interest rates rose for the third time this year.",
    "Simmer the onions in butter until they turn golden.",
    "The striker scored twice in the second half.",
    "A storm is expected to reach the coast by morning.",
    "The graphics card ran out of memory.",
]


def embed(model: fusegl.onnx.Model, tokenizer: CompiledTokenizer, sentences: list[str]) -> np.ndarray:
    """A unit vector for each sentence: the mean of its tokens' states."""
    vectors = []
    for start in range(0, len(sentences), BATCH):
        tokens = [
            tokenizer.encode(sentence, padding=None).ids for sentence in sentences[start : start + BATCH]
        ]
        ids = np.zeros((BATCH, -(-max(map(len, tokens)) // STEP) * STEP), np.int64)
        mask = np.zeros_like(ids)
        for row, each in enumerate(tokens):
            ids[row, : len(each)], mask[row, : len(each)] = each, 1
        states = model(input_ids=ids, attention_mask=mask, token_type_ids=0 * ids)["last_hidden_state"]
        vectors += list((states * mask[..., None]).sum(1)[: len(tokens)])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("file", nargs="?", type=Path, help="UTF-8 text with a sentence on each line")
    options = parser.parse_args()
    lines = options.file.read_text("utf-8-sig").splitlines() if options.file else SENTENCES
    if not (sentences := [line.strip() for line in lines if line.strip()]):
        raise ValueError(f"{options.file} has no sentences")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    model = fusegl.onnx.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    query, *vectors = embed(model, tokenizer, [options.query, *sentences])
    scores = np.array(vectors) @ query
    for best in np.argsort(-scores)[:3]:
        print(f"{scores[best]:5.2f}  {sentences[best]}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, fusegl.FuseGLError) as error:
        sys.exit(f"error: {error}")
