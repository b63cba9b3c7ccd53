"""Tests and measures the device that fusegl finds, and writes one Markdown file. It uses no network."""

import argparse
import os
import platform
import subprocess
import sys
from datetime import date
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.run import SECTIONS, section

VERSION = 1
ROOT = Path(__file__).parent.parent
# The tests of answers. The others need a display, a browser or a network, or try Mesa's own switches.
SUITE = {
    "api": "arguments arrays cases kernel loops random_loops resident snippets",
    "trace": "creation errors indexing order products reductions running scatter views",
    "shaders": "ops random_programs random_whole_programs tiles",
    "nn": "activations layers",
    "live": "calls cases",
}
OFFLINE = [name for name in SECTIONS if name not in ("onnx_models", "browser")]
PACKAGES = ("fusegl", "numpy", "pyopengl", "jax", "torch", "numexpr")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", type=section, help="of the benchmark; by default all that need no download"
    )
    parser.add_argument("-o", "--output", type=Path, default="device-report.md", help="default: %(default)s")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="run only about one test in N")
    options = parser.parse_args()
    tests = ["pytest", "-q", "--tb=short", "--continue-on-collection-errors", f"--sample={options.sample}"]
    tests += [
        "-m",
        "not slow",
        "-k",
        "not gpu-like and not tiny",
        *(f"tests/{folder}/test_{name}.py" for folder, names in SUITE.items() for name in names.split()),
    ]
    steps = {"Devices": ["fusegl", "devices"], "Tests": tests}
    steps |= {f"Benchmark: {name}": ["benchmarks.run", name] for name in options.sections or OFFLINE}

    failed, missed = [], 0
    with options.output.open(
        "w", encoding="utf-8", buffering=1
    ) as report:  # a run that is cut short leaves its part
        report.write(heading(options.sample))
        for title, command in steps.items():
            print(title, flush=True)
            status, printed = python(command)
            failed += [title] * bool(status)
            missed += printed.count("MISSED")
            outcome = f"FAILED with status {status}" if status else "done"
            report.write(f"\n## {title}: {outcome}\n\n````text\n{printed}\n````\n")
            if failed == ["Devices"]:
                break
        report.write(
            f"\n## Outcome\n\n{'Failed: ' + '; '.join(failed) if failed else 'Every answer was right.'}\n"
        )
        report.write(f"Speed targets missed: {missed}.\n")
    print(f"wrote {options.output}")
    sys.exit(f"failed: {'; '.join(failed)}" if failed else 0)


def heading(sample: int) -> str:
    versions = sorted(
        {f"{each.name} {each.version}" for each in distributions() if each.name.lower() in PACKAGES}
    )
    facts = {
        "Format version": VERSION,
        "Date": date.today(),
        "Machine": f"{platform.platform()}, {os.cpu_count()} CPU cores",
        "Software": ", ".join([f"Python {platform.python_version()}", *versions]),
        "Tests run": f"1 in {sample}",
    }
    return "# fusegl device report\n\n" + "".join(f"- {name}: {fact}\n" for name, fact in facts.items())


def python(command: list[str]) -> tuple[int, str]:
    """In a process of its own, so that a driver's crash ends only this step."""
    done = subprocess.run(
        [sys.executable, "-m", *command],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    return done.returncode, done.stdout.strip()


if __name__ == "__main__":
    main()
