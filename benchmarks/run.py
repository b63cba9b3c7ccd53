"""The benchmark. Every ratio comes from one run, and every result is checked against NumPy's."""

import argparse
import os
import sys
from importlib import import_module

import numpy as np

import fusegl
from benchmarks.races import wrong

SECTIONS = (
    "workloads",
    "variations",
    "sizes",
    "defaults",
    "science",
    "gradients",
    "resident",
    "loops_and_layers",
    "fragment_shaders",
    "underflow",
    "overhead",
    "live_calls",
    "python_loops",
    "loops_beside_peers",
    "scaling",
    "first_calls",
    "onnx_models",
    "browser",
)


def section(name: str) -> str:
    if name not in SECTIONS:
        raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(SECTIONS)}")
    return name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", type=section, help=f"by default all: {', '.join(SECTIONS)}")
    parser.add_argument("--chart", metavar="FILE", help="draw the section workloads, as .svg or .png")
    options = parser.parse_args()
    os.environ["FUSEGL_STRICT"] = "1"  # or NumPy might be measured in place of shaders
    device = fusegl.get_device()
    print(f"{device.renderer}, OpenGL {device.version}, {os.cpu_count()} CPU cores, NumPy {np.__version__}")
    print("The targets are set for llvmpipe, except those on resident data.")
    for name in options.sections or SECTIONS:
        run = import_module(f"benchmarks.sections.{name}").run
        run(options.chart) if name == "workloads" else run()
    if wrong:
        sys.exit(f"\nWRONG RESULTS: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
