"""What a long first call shows on stderr."""

import io
import logging
import os
import pty
import re
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress

import numpy as np
import pytest

import fusegl
from fusegl import compile as compiler
from fusegl import progress
from fusegl.errors import TraceError
from tests.helpers import assert_same, normal

SLOW = """
import sys, time, numpy as np, fusegl
from fusegl import compile

function = fusegl.jit(lambda x: x * 2 + 1)
fusegl.get_device()
compile.observers.append(lambda stage, _: stage == "print" and time.sleep(1.5))
print("before", end="", flush=True)
function(np.ones(9, np.float32))
print("after")
"""


def screen(text, columns=80):
    """The lines that a terminal shows in the end."""
    lines, column = [[]], 0
    for char in text:
        if char == "\n" or (column == columns and char != "\r"):
            lines.append([])
            column = 0
        if char == "\r":
            column = 0
        elif char != "\n":
            lines[-1][column : column + 1] = char
            column += 1
    return [line for each in lines if (line := "".join(each).rstrip())]


def test_a_terminal_shows_the_stage_and_keeps_only_what_the_program_printed():
    ours, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    shown = b""
    with subprocess.Popen([sys.executable, "-c", SLOW], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
    assert process.returncode == 0
    assert re.search(rb"\r\d+\.\d s  writing kernel 1 of 1", shown)
    assert not re.search(rb"\r0\.\d s", shown)
    assert screen(shown.decode())[-2:] == ["before", "after"]


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def wait_for(text, stream):
    deadline = time.monotonic() + 60
    while text not in stream.getvalue():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("is_live", [False, True])
def test_a_notebook_gets_it_at_the_first_call_only(monkeypatch, is_live):
    def function(x):
        if is_live:
            time.time()
        return np.tanh(x) * 3.25

    x, jitted = normal(9), fusegl.jit(function, fullgraph=not is_live, host_calls=False)
    jitted._own_device()
    monkeypatch.setattr(sys, "stderr", stream := Notebook())
    monkeypatch.setattr(compiler, "observers", [lambda *_: wait_for("compiling function", stream)])
    threads = threading.active_count()
    assert_same(jitted(x), function(x), rtol=1e-5)
    assert stream.getvalue() and screen(stream.getvalue()) == []
    assert threading.active_count() <= threads and "write" not in vars(stream)
    monkeypatch.setattr(progress, "_is_watched", None)  # a warm call doesn't even ask
    assert_same(jitted(x), function(x), rtol=1e-5)


@pytest.mark.parametrize(("stream", "delay"), [(io.StringIO(), 0), (None, 0), (Notebook(), 600)])
def test_a_file_or_a_quick_call_gets_nothing(monkeypatch, stream, delay):
    monkeypatch.setattr(sys, "stderr", stream)
    with progress.shown(is_new=True, delay=delay):
        time.sleep(0.2)
    assert stream is None or not stream.getvalue()


def test_it_makes_way_for_other_output(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Notebook())
    handler = logging.StreamHandler(stream)
    with progress.shown(is_new=True, delay=0):
        wait_for("tracing", stream)
        handler.emit(logging.makeLogRecord({"msg": "logged"}))
        progress.stage("later")
        wait_for("later", stream)
        print("half", end="", file=stream)
        time.sleep(0.3)
        print(" a line", file=stream)
    assert screen(stream.getvalue()) == ["logged", "half a line"]


def test_a_write_to_the_stream_is_still_a_side_effect(monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := Notebook())
    with progress.shown(is_new=True, delay=0):
        wait_for(" s ", stream)
        with pytest.raises(TraceError, match="side effects"):
            fusegl.jit(lambda x: x + sys.stderr.write("text"))(normal(9))


def test_there_is_one_line_and_its_thread_is_not_the_programs(monkeypatch):
    monkeypatch.setattr(sys, "stderr", Notebook())
    before = set(threading.enumerate())
    with progress.shown(), progress.shown():
        assert len(set(threading.enumerate()) - before) == progress.thread_count() == 1
    assert progress.thread_count() == 0
