"""Loops, an LSTM and a convolution."""

import timeit
from functools import partial
from typing import Any

import fusegl
from benchmarks import networks
from benchmarks.measure import best_times, print_table
from benchmarks.races import cell, checked, race, verdict
from benchmarks.workloads import MATMUL, mandelbrot
from examples.char_rnn import generate


def run() -> None:
    def kernels(function: Any, *args: Any) -> int:
        return len(fusegl.jit(function).lower(*args).kernels)

    def row(name: str, times: dict[str, float], count: int, target: str, met: bool) -> list[str]:
        return [name, cell(times, "NumPy"), cell(times, "fusegl"), str(count), f"{target}: {verdict(met)}"]

    args = networks.plane()
    ours = checked("mandelbrot", partial(fusegl.jit(networks.mandelbrot), *args), mandelbrot(*args))
    times = best_times({"NumPy": partial(mandelbrot, *args), "fusegl": ours}, 3, 1)
    rows = [
        row(
            "mandelbrot",
            times,
            kernels(networks.mandelbrot, *args),
            "15x",
            times["NumPy"] >= 15 * times["fusegl"],
        )
    ]
    for batch in (1, 32):
        args = networks.lstm_inputs(batch)
        times, count = (
            race("lstm", networks.lstm_step, args, ["NumPy", "fusegl"]),
            kernels(networks.lstm_step, *args),
        )
        rows.append(row(f"LSTM step, batch {batch}", times, count, "1 kernel", count == 1))
    args = generate.arguments(generate.load(), "A", 999, 0.7, 0)
    write = generate.write.__wrapped__
    count = sum(len(kernel._program.dispatches) for kernel in generate.write.lower(*args).kernels)
    times = race("char-RNN", write, args, ["NumPy", "fusegl"], 2)
    rows.append(row("1,000 characters", times, count, "4 dispatches each", count <= 4))
    print_table(
        "Loops: milliseconds (speed-up over NumPy)", ["", "NumPy", "fusegl", "kernels", "target"], rows
    )

    function, make, _ = MATMUL["dense_relu"]
    calls, flops = {"matmul": partial(fusegl.jit(function), *make())}, {"matmul": 2 * 1024**3}
    for batch in (1, 8):
        args, name = networks.convolution_inputs(batch), f"convolution, batch {batch}"
        call = checked(name, partial(fusegl.jit(networks.convolution), *args), networks.convolution(*args))
        # Samples as long as the matmul's, so that a quiet moment favours neither.
        calls[name], flops[name] = partial(timeit.timeit, call, number=8 // batch), 8 * 2 * 9 * (64 * 56) ** 2
    rates = {name: flops[name] / seconds / 1e9 for name, seconds in best_times(calls, 10, 2).items()}
    shares = {name: rate / rates["matmul"] for name, rate in rates.items()}
    rows = [
        [
            name,
            f"{rate:.1f}",
            f"{shares[name]:.2f}",
            f"0.7: {verdict(shares[name] >= 0.7)}" * (name != "matmul"),
        ]
        for name, rate in rates.items()
    ]
    print_table("A 3x3 convolution of 64 channels at 56x56", ["", "GFLOP/s", "of matmul", "target"], rows)
