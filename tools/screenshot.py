"""Remakes docs/report.png, a screenshot of a profiled plan: `python -m tools.screenshot`."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

import fusegl

PICTURE = Path(__file__).parent.parent / "docs/report.png"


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


def main() -> None:
    q, k, v = np.random.default_rng(0).standard_normal((3, 1024, 64), dtype=np.float32)
    plan = fusegl.jit(attention).lower(q, k, v)
    plan.profile(q, k, v)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        plan.save(path := Path(folder, "plan.html"))
        page = browser.new_page(viewport={"width": 1360, "height": 1140}, device_scale_factor=1.5)
        page.goto(path.as_uri())
        page.locator("#after .node").nth(1).click()
        page.mouse.move(0, 0)
        shot = page.screenshot(full_page=True)
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
        PICTURE, optimize=True
    )


if __name__ == "__main__":
    main()
