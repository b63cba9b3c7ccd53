"""Throughput through `fusegl serve`, beside direct calls: `python -m benchmarks.serving`.

The clients are tritonclient's, with binary tensors on loopback. They share the cores with the server.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import gevent
import numpy as np
import tritonclient.http as http

import fusegl
from benchmarks.measure import agrees, best_times, print_table
from benchmarks.workloads import normal

SECONDS = 0.020  # the rows are chosen so that a direct call takes this long
WIDTH, CALLS, ROUNDS, CLIENTS = 512, 64, 5, (1, 4, 32)
WEIGHTS = np.random.default_rng(0).standard_normal((4, WIDTH, WIDTH), np.float32) / WIDTH**0.5


def perceptron(x):
    for weights in WEIGHTS:
        x = np.tanh(x @ weights)
    return x


@contextmanager
def server() -> Iterator[str]:
    command = [sys.executable, "-m", "fusegl", "serve", "benchmarks.serving:perceptron", "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "FUSEGL_TOKEN"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip().removeprefix("listening on http://")
            if not process.stdout.readline().startswith("ready"):
                sys.exit("the server did not start")
            yield address
        finally:
            process.terminate()


def race(x: np.ndarray) -> dict[str, float]:
    """Seconds a call."""
    direct = fusegl.jit(perceptron)
    with server() as address, http.InferenceServerClient(address, concurrency=max(CLIENTS)) as client:

        def infer() -> np.ndarray:
            tensor = http.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)
            return client.infer("perceptron", [tensor]).as_numpy("output0")

        def repeat(call: Callable[[], np.ndarray], count: int) -> None:
            for _ in range(count):
                call()

        def served(clients: int) -> None:
            greenlets = [gevent.spawn(repeat, infer, CALLS // clients) for _ in range(clients)]
            gevent.joinall(greenlets, raise_error=True)

        assert agrees(infer(), perceptron(x))
        ways = {"direct": partial(repeat, partial(direct, x), CALLS)}
        ways |= {f"served, {clients} at once": partial(served, clients) for clients in CLIENTS}
        return {way: seconds / CALLS for way, seconds in best_times(ways, ROUNDS, repeats=1).items()}


def main() -> None:
    rows = 224
    for _ in range(4):  # until the model is of the size that the target is set for
        times = race(x := normal(1, rows, WIDTH))
        if abs(times["direct"] / SECONDS - 1) < 0.1:
            break
        rows = 16 * max(1, round(rows * SECONDS / times["direct"] / 16))
    print_table(
        f"Four dense layers on float32[{len(x)},{WIDTH}], on {fusegl.get_device().renderer}",
        ["", "ms a call", "calls a second", "of direct"],
        [
            [way, f"{1e3 * each:.1f}", f"{1 / each:.1f}", f"{times['direct'] / each:.0%}"]
            for way, each in times.items()
        ],
    )


if __name__ == "__main__":
    main()
