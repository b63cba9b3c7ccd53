"""Functions with no whole plan, against one running server."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import assert_same
from tests.serve import served_live
from tests.serve.serving import serving

ONES = np.ones(3, np.float32)


def targets(*names):
    return [f"{Path(served_live.__file__)}:{name}" for name in names]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    words = (
        *targets("head", "counted", "doubled", "checked", "greedy", "outer", "bells"),
        "--max-memory",
        "4M",
        "--report",
    )
    with serving(tmp_path_factory.mktemp("server"), *words, FUSEGL_STRICT="0") as server:
        yield server


def test_shapes_follow_the_data_and_no_route_shows_it(server):
    server.ask("/v2/models/head/report").assert_refused(409, "no plan until")
    for length in (3, 4321):
        x = np.float32([length, 271828, *range(-2500, 2500)])
        assert_same(server.infer("head", {"x": x}).outputs, served_live.head.__wrapped__(x), 1e-4, 1e-4)
    assert server.ask("/v2/models/head").json["outputs"] == [
        {"name": "head", "datatype": "FP32", "shape": [-1]}
    ]
    page = server.ask("/v2/models/head/report").body
    assert b"float(y.max())" in page and b"To remove it" in page
    assert not any(
        secret in page for secret in (b"4321", b"271828", b"times)", str(Path(__file__).parent).encode())
    )


def test_a_whole_plan_is_still_reported(server):
    assert server.infer("outer", {"x": np.ones(123, np.float32)}).outputs["output0"].shape == (123, 123)
    assert b"[123,123]" in server.ask("/v2/models/outer/report").body


def test_each_request_calls_it_once(server):
    assert [server.infer("counted", {"x": ONES}).outputs["output0"] for _ in range(3)] == [1, 2, 3]


def test_written_arguments(server):
    assert_same(server.infer("doubled", {"x": ONES}).outputs, {"x": 2 * ONES})
    assert_same(server.infer("doubled", {"x": -ONES}).outputs, {"x": -ONES})


def test_errors(server):
    for value, status, cause in [
        (-1, 400, "ValueError: x must not be negative"),
        (9, 400, "AssertionError: x is too large"),
        (4, 400, "index 4 is out of bounds"),
        (5, 500, "in the server's log"),
    ]:
        reply = server.infer("checked", {"x": value * ONES})
        reply.assert_refused(status, cause)
        assert b"hunter2" not in reply.body and b"served" not in reply.body


def test_memory_is_limited(server):
    before = server.infer("counted", {"x": ONES}).outputs["output0"]
    for way, length in [(0, 10**8), (0, 10**14), (1, 10**12), (1, 10**6), (3, 10**6)]:
        server.infer("greedy", {"x": [length], "way": way}).assert_refused(413, "--max-memory")
    server.infer("greedy", {"x": [5000], "way": 2}).assert_refused(413, "more than 4,096 outputs")
    # A plan is judged beforehand, and a call that NumPy makes alone by its outputs.
    for name, length in [("bells", 800), ("outer", 1100)]:
        server.infer(name, {"x": np.ones(length, np.float32)}).assert_refused(413, "is 4,194,304")
    assert server.infer("greedy", {"x": [1000], "way": 0}).status == 200
    assert server.infer("counted", {"x": ONES}).outputs["output0"] == before + 1  # it is the same worker


@pytest.mark.slow
def test_time_is_limited(tmp_path):
    with serving(tmp_path, *targets("endless", "counted"), "--timeout", 3, FUSEGL_STRICT="0") as server:
        server.infer("endless", {"x": ONES}).assert_refused(504, "--timeout")
        assert server.infer("counted", {"x": ONES}).status == 200
