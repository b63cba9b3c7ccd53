"""Remakes the screenshots of a profiled plan and of an exported page: `python -m tools.screenshot`."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

import fusegl

ROOT = Path(__file__).parent.parent


def attention(q, k, v):
    scores = q @ k.T / np.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights @ v


@contextmanager
def chromium() -> Iterator[Browser]:
    if not (path := shutil.which("chromium")):
        raise FileNotFoundError("chromium is not on PATH. `make test` installs it.")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom Chromium's sandbox won't start
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, chromium_sandbox=not is_root, args=["--disable-gpu", "--disable-quic"]
        )


def report(browser: Browser, folder: Path) -> None:
    q, k, v = np.random.default_rng(0).standard_normal((3, 1024, 64), dtype=np.float32)
    plan = fusegl.jit(attention).lower(q, k, v)
    plan.profile(q, k, v)
    plan.save(path := folder / "plan.html")
    page = browser.new_page(viewport={"width": 1360, "height": 1140}, device_scale_factor=1.5)
    page.goto(path.as_uri())
    page.locator("#after .node").nth(1).click()
    page.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(ROOT / "docs/report.png", optimize=True)


def exported_page(browser: Browser, folder: Path) -> None:
    path = folder / "grade.html"
    subprocess.run([sys.executable, ROOT / "examples/grade_photo.py", "-o", path], check=True)
    page = browser.new_page(viewport={"width": 1100, "height": 560})
    page.goto(path.as_uri())
    page.locator("#outputs canvas").wait_for()
    page.screenshot(path=ROOT / "docs/page.jpg", full_page=True, quality=85)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        report(browser, Path(folder))
        exported_page(browser, Path(folder))


if __name__ == "__main__":
    main()
