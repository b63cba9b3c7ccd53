"""Trains a one-layer character LSTM on a text file with PyTorch, and writes the weights for generate.py.

For an alphabet of n characters and m hidden units, the file holds:

    version   1
    alphabet  (n,) int32, Unicode code points
    w, u, b   (n, 4m), (m, 4m), (4m,) float16: `x @ w + h @ u + b` gives the gates i, f, g, o
    dense     (m, n) float16
    bias      (n,) float16: `h @ dense + bias` gives the logits
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

VERSION = 1
STREAMS = 32  # places in the text that are read side by side
WINDOW = 64  # characters between updates
BLOCK = 1024
HOLD_OUT_EVERY = 20  # blocks

State = tuple[torch.Tensor, torch.Tensor]


class Model(torch.nn.Module):
    def __init__(self, letters: int, hidden: int) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(letters, hidden)
        self.dense = torch.nn.Linear(hidden, letters)
        # A one-hot input picks a single weight per gate, so the default scale would barely move the gates.
        torch.nn.init.normal_(self.lstm.weight_ih_l0, std=0.5)

    def forward(self, codes: torch.Tensor, state: State | None = None) -> tuple[torch.Tensor, State]:
        """The mean loss, in nats, of predicting each row of `codes` from the rows before it."""
        outputs, (h, c) = self.lstm(functional.one_hot(codes[:-1], self.lstm.input_size).float(), state)
        loss = functional.cross_entropy(self.dense(outputs).flatten(0, 1), codes[1:].flatten())
        return loss, (h.detach(), c.detach())

    def arrays(self) -> dict[str, np.ndarray]:
        tensors = {
            "w": self.lstm.weight_ih_l0.T,
            "u": self.lstm.weight_hh_l0.T,
            "b": self.lstm.bias_ih_l0 + self.lstm.bias_hh_l0,
            "dense": self.dense.weight.T,
            "bias": self.dense.bias,
        }
        return {name: tensor.detach().half().contiguous().numpy() for name, tensor in tensors.items()}


def read(path: Path) -> tuple[np.ndarray, torch.Tensor, torch.Tensor]:
    """The alphabet, the codes to train on, and the held-out blocks, one to a row."""
    text = path.read_text(encoding="utf-8-sig")
    if len(text) < BLOCK * HOLD_OUT_EVERY:
        raise ValueError(f"{path} has {len(text)} characters; training needs {BLOCK * HOLD_OUT_EVERY}")
    alphabet, codes = np.unique(np.frombuffer(text.encode("utf-32-le"), "<i4"), return_inverse=True)
    held_out = np.arange(len(codes)) // BLOCK % HOLD_OUT_EVERY == HOLD_OUT_EVERY // 2
    held_out[len(codes) // BLOCK * BLOCK :] = False
    return alphabet, torch.from_numpy(codes[~held_out]), torch.from_numpy(codes[held_out]).view(-1, BLOCK)


def windows(codes: torch.Tensor, steps: int) -> Iterator[torch.Tensor]:
    """Batches of shape (WINDOW + 1, STREAMS), each of which goes on where the last one stopped."""
    places = torch.arange(WINDOW + 1)[:, None] + torch.arange(STREAMS) * (len(codes) // STREAMS)
    for step in range(steps):
        yield codes[(places + step * WINDOW) % len(codes)]


def train(model: Model, codes: torch.Tensor, steps: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=8e-3, betas=(0.9, 0.99), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: min((i + 1) / 50, 1 - i / steps))
    state, losses = None, []
    for step, batch in enumerate(windows(codes, steps), 1):
        # Generation starts from a zero state, so the model has to meet one now and then.
        loss, state = model(batch, state if step % 16 else None)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 250 == 0 or step == steps:
            print(f"step {step} of {steps}: loss {np.mean(losses[-250:]):.3f}", flush=True)


@torch.no_grad()
def evaluate(model: Model, blocks: torch.Tensor) -> float:
    """The loss in nats per character, with each block read from a zero state."""
    return sum(model(part.T)[0].item() * len(part) for part in blocks.split(STREAMS)) / len(blocks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).with_name("weights.npz"))
    parser.add_argument("--hidden", type=int, default=256)
    parser.add_argument("--steps", type=int, default=6500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.hidden < 1 or options.steps < 1:
        parser.error("--hidden and --steps must be positive")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"cannot write a file at {options.output}")

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.seed)
    alphabet, codes, held_out = read(options.text)
    model = Model(len(alphabet), options.hidden)
    train(model, codes, options.steps)

    with options.output.open("wb") as file:
        np.savez_compressed(file, version=VERSION, alphabet=alphabet, **model.arrays())
    loss = evaluate(model.half().float(), held_out)
    print(f"held-out loss {loss:.3f} nats ({loss / np.log(2):.3f} bits) per character")
    print(f"written to {options.output}, {options.output.stat().st_size:,} bytes")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
