"""The character LSTM in examples/char_rnn."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusegl
from examples.char_rnn import generate
from tests.helpers import flushes

MODEL = generate.load()
PROMPT = "And the LORD said"

# The 200 commonest words of the King James Bible, which make up 72 % of it.
COMMON = """
a about according after again against all also am among an and answered any are art as at away be because
before behold brethren bring brought but by called came cast children christ city come david day days did do
done down earth eat egypt even every evil eyes father fathers fire for forth from give given go god good
great had hand hast hath have he hear heard heart heaven her him himself his holy house how hundred i if in
into is israel it jerusalem jesus judah king know land law let like lord made make man many may me men mine
more moses my name neither no nor not now o of off offering on one or our out over own pass people place
priest put s said saith saw say saying see sent servant set shall shalt she should so son sons spake speak
spirit take than that the thee their them then there therefore thereof these they thine thing things this
thou thousand three thus thy time to together took two unto up upon us voice was way we went were what when
which who whom will with word words ye years yet you your
"""


def command(*args, cwd):
    line = [sys.executable, generate.__file__, *args]
    return subprocess.run(line, cwd=cwd, capture_output=True, text=True, timeout=120)


def assert_refused(done, message):
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(f"error: .*{message}.*\n", done.stderr)


@pytest.mark.parametrize("temperature", [0.3, 0.7, 1.5])
@pytest.mark.parametrize("seed", range(3))
def test_it_writes_what_numpy_writes(seed, temperature):
    text = generate.generate(MODEL, PROMPT, 100, temperature, seed)
    assert text == generate.generate(MODEL, PROMPT, 100, temperature, seed, numpy=True)
    assert text.startswith(PROMPT)
    assert len(text) == len(PROMPT) + 100


@pytest.mark.parametrize("numpy", [False, True])
def test_a_temperature_near_zero_leaves_nothing_to_chance(numpy):
    texts = {generate.generate(MODEL, PROMPT, 100, t, seed, numpy) for seed, t in enumerate([1e-6, 1e-300])}
    assert len(texts) == 1


def test_a_length_of_zero_gives_the_prompt():
    assert generate.generate(MODEL, "A", 0) == "A"


@pytest.mark.parametrize("sample", [generate.sample, fusegl.jit(generate.sample)], ids=["numpy", "jitted"])
def test_sampling_inverts_the_cumulative_softmax(sample):
    logits = np.array([-1000, 0, 0, np.log(2)], np.float32)
    uniforms = np.array([0, 0.24, 0.26, 0.49, 0.51, 1], np.float32)
    assert [sample(logits, uniform, 1.0) for uniform in uniforms] == [1, 1, 2, 2, 3, 3]


def test_a_new_temperature_compiles_nothing():
    cool, warm = (generate.arguments(MODEL, PROMPT, 100, temperature, 0) for temperature in (0.4, 1.1))
    assert generate.write.lower(*cool) is generate.write.lower(*warm)


def test_the_weights_are_small():
    assert generate.WEIGHTS.stat().st_size < 1_000_000


def test_it_writes_the_words_of_its_text():
    words = re.findall("[a-z]+", generate.generate(MODEL, PROMPT, 2000, numpy=True).lower())
    common = set(COMMON.split())
    assert sum(word in common for word in words) > 0.7 * len(words)
    assert len(common.intersection(words)) > 60


def test_the_sample_in_the_readme_is_real():
    readme = Path(generate.__file__).with_name("README.md").read_text()
    assert " ".join(generate.generate(MODEL, PROMPT, numpy=True).split()) in " ".join(readme.split())


@pytest.mark.parametrize("flags", [(), ("--numpy",)], ids=["jitted", "numpy"])
def test_the_command_line(flags, tmp_path):
    done = command(PROMPT, "--length", "40", "--temperature", "0.5", "--seed", "3", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout == generate.generate(MODEL, PROMPT, 40, 0.5, 3, numpy=True) + "\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([""], "the prompt is empty"),
        (["And #"], "'#', which is not in the alphabet"),
        (["And", "--temperature", "0"], "temperature must be positive"),
        (["And", "--temperature", "-1"], "temperature must be positive"),
        (["And", "--temperature", "nan"], "temperature must be positive"),
        (["And", "--length", "-1"], "length must be 0 or more"),
        (["And", "--seed", "-1"], "seed must be 0 or more"),
        (["And", "--weights", "missing.npz"], "missing.npz"),
    ],
)
def test_bad_input_gets_one_line(args, message, tmp_path):
    assert_refused(command(*args, cwd=tmp_path), message)


def test_other_weights_files_are_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", version=2)
    np.savez(tmp_path / "other.npz", x=np.zeros(3))
    (tmp_path / "cut.npz").write_bytes(generate.WEIGHTS.read_bytes()[:1000])
    assert_refused(command("And", "--weights", "newer.npz", cwd=tmp_path), "has version 2")
    for name in ("other.npz", "cut.npz"):
        assert_refused(command("And", "--weights", name, cwd=tmp_path), "not a weights file")


def test_a_character_takes_at_most_four_dispatches_and_the_text_one_read_back(monkeypatch):
    args = generate.arguments(generate.load(), "And", 97, 0.7, 0)
    write = fusegl.jit(generate.write.__wrapped__)  # after other lengths, a plan may read its own back
    write(*args)
    device, calls = fusegl.get_device(), []
    for holder, name in ((device._driver.gl, "glDispatchCompute"), (device._driver.memory, "read")):
        real = getattr(holder, name)
        monkeypatch.setattr(holder, name, lambda *a, name=name, real=real: calls.append(name) or real(*a))
    write(*args)
    assert calls.count("glDispatchCompute") <= 4 * 100
    assert calls.count("read") == 1 + flushes()  # the status, where underflow is watched
