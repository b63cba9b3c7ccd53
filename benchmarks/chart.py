"""The chart in the README."""

import os

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import fusegl
from benchmarks.measure import geometric_mean

COLOURS = ("#0072b2", "#e69f00", "#999999")


def draw(times: dict[str, dict[str, float]], averaged: list[str], tools: list[str], path: str) -> None:
    """A bar for each workload and tool, from NumPy's speed to the tool's."""
    labels = ["geometric mean\nof the next nine", *times]
    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(tools)
    for number, (tool, colour) in enumerate(zip(tools, COLOURS, strict=False)):
        speedups = {name: own["NumPy"] / own[tool] for name, own in times.items()}
        values = np.array([geometric_mean(speedups[name] for name in averaged), *speedups.values()])
        rows = np.arange(len(labels)) - 0.4 + (number + 0.5) * height
        bars = axes.barh(rows, values - 1, height, left=1, color=colour, label=tool)
        axes.bar_label(bars, [f"{value:.{2 if value < 1 else 1}f}" for value in values], padding=2, size=8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlim(0.1, 1.5 * axes.get_xlim()[1])
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("speed-up over NumPy, with NumPy arrays in and out")
    axes.set_title(f"{fusegl.get_device().renderer}, {os.cpu_count()} CPU cores", size=10)
    axes.legend(loc="upper right", frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.endswith(".svg") else None)
