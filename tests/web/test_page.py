"""Exported pages, opened from the disk with the network off."""

import importlib
import io
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import fusegl
from tests.helpers import normal

EXAMPLES = Path(__file__).parents[2] / "examples"
PHOTO = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
PIXELS = "(canvas) => [...canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data]"


@pytest.fixture
def opened(browser):
    """The test fails if a page throws, or asks for anything but itself."""
    problems = []

    def open_page(path, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator("#time")).to_contain_text("ms a call", timeout=60_000)
        return page

    with browser.new_context(offline=True) as context:
        yield open_page
    assert not problems


def example(monkeypatch, script, *args):
    path = EXAMPLES / script
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr(sys, "argv", [path.name, *map(str, args)])
    module = importlib.import_module(path.stem)
    module.main()
    return module


def after_change(page, change):
    page.evaluate("document.getElementById('time').textContent = ''")
    change()
    expect(page.locator("#time")).to_contain_text("ms a call", timeout=60_000)


def test_the_photo_grade(opened, monkeypatch, tmp_path):
    def assert_shows(want):
        got = np.reshape(page.locator("#outputs canvas").evaluate(PIXELS), (24, 32, 4))
        np.testing.assert_allclose(got[..., :3], want, atol=1)

    Image.fromarray(PHOTO).save(tmp_path / "first.png")
    module = example(monkeypatch, "grade_photo.py", tmp_path / "first.png", "-o", tmp_path / "grade.html")
    page = opened(tmp_path / "grade.html", width=360)
    assert_shows(module.grade(PHOTO, module.WARM, -0.5))
    after_change(page, lambda: page.get_by_role("slider", name="stops").fill("0.75"))
    assert_shows(module.grade(PHOTO, module.WARM, 0.75))

    # A wider picture is cropped to its middle.
    Image.fromarray(np.pad(PHOTO[::-1], [(0, 0), (5, 5), (0, 0)])).save(encoded := io.BytesIO(), "png")
    transfer = page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(bytes)], "a.png"));
            return transfer;
        }""",
        list(encoded.getvalue()),
    )
    after_change(page, lambda: page.locator(".drop").dispatch_event("drop", {"dataTransfer": transfer}))
    assert_shows(module.grade(PHOTO[::-1], module.WARM, 0.75))
    page.locator(".drop input").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    expect(page.locator("#error")).to_contain_text("a.txt is not a picture")

    page.locator("#glsl > summary").click()
    expect(page.locator("#glsl pre")).to_contain_text("#version 300 es")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.slow
def test_the_char_rnn(opened, monkeypatch, tmp_path):
    module = example(monkeypatch, "char_rnn/page.py", "-o", tmp_path / "scribe.html")
    page = opened(tmp_path / "scribe.html")
    after_change(page, lambda: page.get_by_label("prompt").fill("In the day"))
    monkeypatch.setattr(module, "write", module.write.__wrapped__)
    prompt = np.frombuffer(b"In the day".ljust(module.LONGEST_PROMPT, b"\0"), np.uint8)
    want = module.writer(module.load())(prompt, 0.7, np.int32(0)).tobytes().decode()
    assert page.locator("#outputs .text").text_content() == want


HOSTILE = "</script><!--<script>alert(1)</script>${1}`\u2028 é"


def test_results_are_tabulated_and_text_stays_text(opened, tmp_path):
    def function(x, indices, scale, note):
        """</title><img src=x onerror=alert(1)> $summary"""
        x += scale  # </script><script>throw 1</script> */ `${x}`
        return {HOSTILE: x[indices], "sum": x.sum(), "note": note}

    function.__name__ = HOSTILE
    x = normal(3, 2)
    fusegl.export(function, path := tmp_path / "page.html", x, np.int32([2]), 1.0, HOSTILE)
    assert str(Path(__file__).parent) not in path.read_text()
    page = opened(path)
    assert page.locator("h1").text_content() == HOSTILE
    assert page.locator("header p").text_content() == function.__doc__
    assert page.locator("#outputs h2").all_text_contents()[0] == f"result.{HOSTILE}"
    assert HOSTILE in page.locator("#outputs .text").all_text_contents()
    cells = np.float32(page.locator("td").all_text_contents())
    np.testing.assert_allclose(cells, np.append(x[2], x) + 1, rtol=1e-5)
    page.get_by_label("indices[0]").fill("3")
    expect(page.locator("#error")).to_contain_text("IndexError")
    assert "</script>" in page.locator("#error").text_content() + page.locator("#glsl").text_content()
    page.get_by_label("indices[0]").fill("3000000000")
    expect(page.locator("#error")).to_contain_text("that int32 can hold")


def test_a_picture_of_doubles_and_a_signal_are_drawn(opened, tmp_path):
    function = fusegl.jit(lambda picture: (picture / 255, picture[0, :, 0]), precision=32)
    fusegl.export(function, path := tmp_path / "page.html", PHOTO)
    picture, plot = opened(path).locator("#outputs canvas").all()
    np.testing.assert_array_equal(np.reshape(picture.evaluate(PIXELS), (24, 32, 4))[..., :3], PHOTO)
    assert plot.evaluate(f"(canvas) => ({PIXELS})(canvas).some(Boolean)")
