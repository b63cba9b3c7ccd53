"""The test that a device takes when it opens."""

import re
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import fusegl
from fusegl.api import registry
from fusegl.api.selftest import calibrate
from fusegl.cli import main
from fusegl.limits import Workaround
from fusegl.runtime.objects.program import Programs
from tests.faulty import FaultyBackend, faulty_device, rewriting
from tests.helpers import check, has_doubles, normal


def without_precise(source):
    return re.sub(r"\bprecise ", "", source)


def spoiled(function):
    """Whatever the workarounds, this function of the math library is wrong."""
    return lambda source: re.sub(rf"({function}\(.*\) \{{)", r"\1 x = x * 1.5;", source, count=1)


def test_a_driver_that_ignores_precise_gets_opaque_values():
    with faulty_device(glShaderSource=rewriting(without_precise)) as device:
        assert device._driver.limits.needs(Workaround.OPAQUE)
        x = normal(1000) * 20
        check(
            lambda x: (np.exp(x), np.sin(x), np.log1p(x), x % 7, (x + 1e8) - 1e8), x, rtol=1e-6, device=device
        )
        wide = x.astype(np.float64 if has_doubles() else np.float16)
        check(lambda x: (np.exp(x / 9), x % 7, x.astype(np.float16)), wide, rtol=1e-15, device=device)
        check(np.sum, np.full(30_000, 0.1, np.float32), rtol=2e-7, device=device)


def test_a_device_that_stays_wrong_is_refused_with_the_reason():
    with pytest.raises(fusegl.DeviceError, match="fail the self-test in float32: exp"):
        faulty_device(glShaderSource=rewriting(spoiled("float exp_bounded_f32")))


def test_fragment_shaders_stand_in_for_compute_shaders_that_fail():
    with faulty_device(glDispatchCompute=lambda gl, *groups: None) as device:
        assert device.shaders == "fragment"
        assert device._driver.findings[0].startswith("compute shaders are not used")
        check(np.negative, normal(5), device=device)
    with pytest.raises(fusegl.DeviceError, match="compute shaders fail the self-test"):
        faulty_device("compute", glDispatchCompute=lambda gl, *groups: None)


def test_answers_that_an_earlier_test_left_in_memory_do_not_count(monkeypatch):
    with faulty_device() as device:
        driver = device._driver
        # Without float64's trials, the next run gets the buffer with this one's answers.
        driver.limits = replace(driver.limits, float64=False)
        calibrate(driver)
        launch = "glDrawArrays" if device.shaders == "fragment" else "glDispatchCompute"
        monkeypatch.setattr(driver.gl, launch, lambda *args: None)
        with pytest.raises(fusegl.DeviceError, match="fail the self-test in float32: sums, exp"):
            calibrate(driver)


def test_float64_that_stays_wrong_is_left_to_the_host():
    with faulty_device(glShaderSource=rewriting(spoiled("double exp_bounded_f64"))) as device:
        assert any("float64 fails" in finding for finding in device._driver.findings) == has_doubles()
        with pytest.warns(fusegl.PrecisionWarning):
            check(np.exp, np.arange(5.0), device=device)


def test_emulated_float64_is_told_by_the_size_of_its_code(monkeypatch):
    monkeypatch.setattr(
        Programs, "binary_bytes", lambda self, shader: 18_557 if "double" in shader.source else 3981
    )
    with faulty_device() as device:
        assert device._driver.limits.emulates_float64 == has_doubles()
        with pytest.warns(fusegl.PrecisionWarning):
            check(np.exp, np.arange(5.0), device=device)
        if has_doubles():
            check(lambda x: np.exp(x) / 3, np.arange(5.0), rtol=1e-15, kernels=1, device=device, precision=64)


def test_the_loop_cap_is_measured():
    capped = lambda source: source.replace("iterations < wanted", "iterations < min(wanted, 5000)")
    with faulty_device(glShaderSource=rewriting(capped)) as device:
        assert (device._driver.limits.loop_iterations, device._driver.limits.caps_loops) == (5000, True)
        count = lambda x: fusegl.fori_loop(0, 20_000, lambda i, c: c + 1, x)
        check(count, np.arange(5, dtype=np.int32), device=device)


def test_the_default_passes_over_a_device_that_fails_and_devices_says_why(monkeypatch, capsys):
    backends = {"a": FaultyBackend(glShaderSource=rewriting(spoiled("float exp_bounded_f32")))}
    backends["b"] = FaultyBackend(glShaderSource=rewriting(without_precise))
    default = fusegl.get_device()
    monkeypatch.setattr("tests.faulty.new_context", partial(registry.load_backend("egl").open, 0))
    replaced = {"known_backends": lambda: backends, "load_backend": backends.get, "_open": {}, "_chosen": {}}
    for name, value in replaced.items():
        monkeypatch.setattr(registry, name, value)
    monkeypatch.delenv("FUSEGL_DEVICE", raising=False)
    monkeypatch.setattr(sys, "argv", ["fusegl", "devices"])
    assert main() == 0
    printed = capsys.readouterr().out
    assert "a:0  failed: its fragment shaders fail the self-test in float32: exp" in printed
    assert re.search(rf"(?s)b:0  {re.escape(default.renderer)}.*self-test passed.*regroup sums", printed)
    with fusegl.get_device() as device:
        assert device.name == "b:0"
