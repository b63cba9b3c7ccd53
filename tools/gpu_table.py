"""Asks the compilers for four GPUs about each workload, and rewrites the table in docs/gpus.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
GPUS = ("tgl", "skl", "162", "navi21")


def measure(gpu, *options):
    command = [ROOT / ".venv/drivers/shims/run", gpu, sys.executable, "-m", "tools.kernel_statistics"]
    done = subprocess.run([*command, *options], cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"On {gpu}:\n{done.stderr}")
    return json.loads(done.stdout)


def cell(kernels, figure):
    texts = []
    for kernel in kernels:
        is_narrow = figure == "instructions" and kernel.get("lanes") == 8
        texts.append(f"{kernel[figure]:,}†" if is_narrow else f"{kernel[figure]:,}")
    return "; ".join(texts)


def table(reports, uncorrected):
    columns = {
        "Invocations": (reports["tgl"], "invocations"),
        "Barriers": (reports["tgl"], "barriers"),
        "`tgl`, no workarounds": (uncorrected, "instructions"),
        "`tgl`": (reports["tgl"], "instructions"),
        "`skl`": (reports["skl"], "instructions"),
        "`162`": (reports["162"], "instructions"),
        "`navi21` bytes": (reports["navi21"], "code_bytes"),
        "`navi21` registers": (reports["navi21"], "registers"),
    }
    lines = [
        f"Compiled by {re.search(r'Mesa [0-9.]+', uncorrected['driver'])[0]}.\n",
        f"| Workload | {' | '.join(columns)} | Spills |",
        "|---|" + "--:|" * (len(columns) + 1),
    ]
    for name in uncorrected["workloads"]:
        cells = [cell(report["workloads"][name], figure) for report, figure in columns.values()]
        spills = sum(kernel["spills"] for report in reports.values() for kernel in report["workloads"][name])
        lines.append(f"| `{name}` | {' | '.join(cells)} | {spills} |")
    return "\n".join(lines)


def main():
    text = table({gpu: measure(gpu) for gpu in GPUS}, measure("tgl", "--no-workarounds"))
    print(text)
    page, marked = ROOT / "docs/gpus.md", f"<!-- table -->\n{text}\n<!-- end -->"
    page.write_text(re.sub(r"(?s)<!-- table -->.*<!-- end -->", lambda _: marked, page.read_text()))


if __name__ == "__main__":
    main()
