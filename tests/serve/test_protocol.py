"""The protocol, against one running server."""

import gzip
import json
import os
import re
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import assert_same, normal, run_python
from tests.onnx.test_models import X, dense, save
from tests.serve import served
from tests.serve.serving import JSON_LENGTH, encoded, reply_on, serving

ONES = np.ones(3, np.float32)
ECHO = "/v2/models/echo/infer"
MANUAL = Path(__file__).parents[2] / "docs/serve.md"
CHOSEN = """chosen (float[n] x) => (float[m, m] y) {
    at = NonZero(x)
    row = Gather(x, at)
    column = Transpose(row)
    y = Mul(row, column)
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    (folder / "gate.py").write_text(re.search(r"```py\n(# gate.py.*?)```", MANUAL.read_text(), re.S)[1])
    files = "gate.py:gate", save(folder / "dense.onnx"), save(folder / "<b>.onnx")
    files += (save(folder / "chosen.onnx", CHOSEN),)
    functions = (f":{name}" for name in served.SERVED)
    flags = "--max-body", "1M", "--max-memory", "4M", "--report"
    with serving(folder, *files, *functions, *flags) as server:
        yield server
        assert server.ask("/v2/health/ready").status == 200


def tensor(**fields):
    return {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]} | fields


def test_it_listens_on_loopback(server):
    assert server.address.startswith("127.0.0.1:")
    assert server.ask("/v2/health/live").json == {"live": True}
    assert server.ask("/v2").json["name"] == "fusegl"
    assert server.ask("/v2/").json == server.ask("/v2").json


def test_tritonclient(server):
    """In a process of its own, as gevent starts threads and an event loop."""
    assert "finished" in run_python(
        f"""
        import numpy as np, pytest, tritonclient.http as http
        from tritonclient.utils import InferenceServerException, np_to_triton_dtype

        def given(name, array, binary=True):
            tensor = http.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            return tensor.set_data_from_numpy(array, binary)

        client = http.InferenceServerClient({server.address!r}, concurrency=4)
        assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("dense", "1")
        assert not client.is_model_ready("absent") and not client.is_model_ready("dense", "2")
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert client.get_model_metadata("dense")["inputs"][0]["shape"] == [-1, 40]
        assert client.get_model_config("dense")["output"][1]["data_type"] == "TYPE_INT64"

        arrays = [np.array([True, False]), np.array(1.5, "f"), np.ones((0, 3), "f")]
        arrays += [np.array([np.iinfo(each).min, np.iinfo(each).max], each) for each in "bhilBHIL"]
        arrays += [np.array([0.1, np.finfo(each).max, np.nan, -np.inf], each) for each in "efd"]
        for array in arrays:
            for binary in (True, False):
                wanted = [http.InferRequestedOutput("output0", binary)]
                got = client.infer("echo", [given("x", array, binary)], outputs=wanted).as_numpy("output0")
                np.testing.assert_array_equal(got, array, strict=bool(array.size))

        x = np.arange(50_000, dtype="f")
        inputs = [given("y", x[:1], False), given("x", x)]
        wanted = [http.InferRequestedOutput("total", False), http.InferRequestedOutput("sum")]
        for packing in (None, "gzip", "deflate"):
            result = client.infer("affine", inputs, "1", wanted, "7", request_compression_algorithm=packing)
            assert result.get_response()["id"] == "7"
            assert (result.as_numpy("sum") == 2 * x).all() and result.as_numpy("total") == 0
        for i, each in enumerate([client.async_infer("echo", [given("x", x + i)]) for i in range(8)]):
            assert (each.get_result().as_numpy("output0") == x + i).all()

        with pytest.raises(InferenceServerException, match="413.*--max-body"):
            client.infer("echo", [given("x", np.zeros(1 << 20))])
        with pytest.raises(InferenceServerException, match="400.*classification"):
            client.infer("echo", inputs[1:], outputs=[http.InferRequestedOutput("output0", class_count=3)])
        with pytest.raises(InferenceServerException, match="400.*shared_memory"):
            client.infer("echo", [given("x", x).set_shared_memory("region", x.nbytes)])
        with pytest.raises(InferenceServerException, match="400.*sequence_id"):
            client.infer("echo", inputs[1:], sequence_id=1)
        print("finished")
        """
    )


def test_the_manuals_examples(server):
    text = MANUAL.read_text().replace("localhost:8000", server.address)
    (curl,) = re.findall(r"```sh\n(curl .*?)```", text, re.S)
    options = {"env": os.environ | {"no_proxy": "*"}, "capture_output": True, "check": True}
    printed = subprocess.run(curl, shell=True, **options).stdout
    assert json.loads(printed) == json.loads(re.search(r"```json\n(.*?)```", text, re.S)[1])
    (client,) = re.findall(r"```py\n(import .*?)```", text, re.S)
    assert "[1. 1. 1.]" in run_python(client)


def test_curl_with_binary_tensors(server):
    def curl(x, *words):
        body, headers = encoded({"x": x})
        words += "-H", f"{JSON_LENGTH}: {headers[JSON_LENGTH]}", "--data-binary", "@-", server.address + ECHO
        return subprocess.run(
            ["curl", "-s", "--noproxy", "*", *words], input=body, capture_output=True
        ).stdout

    for words in ((), ("-H", "Transfer-Encoding: chunked"), ("-H", "Expect: 100-continue")):
        assert curl(X, *words).endswith(X.tobytes())
        assert "--max-body" in json.loads(curl(np.zeros(1 << 18), *words))["error"]


@pytest.mark.parametrize("binary", [True, False])
def test_answers(server, binary):
    def answer(model, **inputs):
        return server.infer(model, inputs, binary).outputs

    x = np.arange(6, dtype=np.float32)
    assert_same(answer("dense", x=X), dense(X), 1e-5, 1e-5)
    assert_same(answer("dense", x=X[:0]), dense(X[:0]))
    for some in (x, x % 2, x * 0):
        assert_same(answer("chosen", x=some), {"y": np.outer(some[some > 0], some[some > 0])})
    assert_same(answer("both", x=x), {"output0": x + 1, "output1": x > 0})
    assert_same(answer("doubled", x=x), {"x": 2 * x})
    assert_same(answer("folded", x=x, shape=[2, 3], axis=1), {"output0": x.reshape(2, 3).sum(1)})
    # These reach it as Python numbers, which don't widen float32.
    assert_same(answer("affine", shift=[1], scale=0.5, y=x, x=x)["sum"], 1.5 * x + 1)
    assert_same(answer("echo", x=normal(40_000)), {"output0": normal(40_000)})


def test_chosen_outputs_and_the_id(server):
    wanted = [{"name": "output1", "parameters": {"binary_data": False}}]
    reply = server.infer("both", {"x": ONES}, outputs=wanted, id="\ud800\r\n")
    assert (reply.json["id"], list(reply.outputs)) == ("\ud800\r\n", ["output1"])
    assert reply.headers["Content-Type"] == "application/json"
    server.infer("both", {"x": ONES}, outputs=[{"name": "z"}]).assert_refused(400, "are output0, output1")


@pytest.mark.parametrize(
    ("fields", "want"),
    [
        ({"datatype": "INT8", "shape": [2, 1], "data": [2.0, -128]}, np.int8([[2], [-128]])),
        ({"datatype": "FP16", "data": [65519]}, np.float16([65504])),
        ({"datatype": "UINT64", "shape": [2], "data": [2**64 - 1, 1.0]}, np.uint64([2**64 - 1, 1])),
        ({"shape": [2, 0], "data": [[], []]}, np.ones((2, 0), np.float32)),
    ],
)
def test_values_that_fit(server, fields, want):
    assert_same(server.ask(ECHO, json.dumps({"inputs": [tensor(**fields)]})).outputs["output0"], want)


def test_bad_tensors(server):
    misfits = {
        "UINT8": [300, -1],
        "INT32": [1.5, np.nan, np.inf, True, "1"],
        "INT64": [2**63, 1e18],
        "BOOL": [2, "true"],
        "FP16": [65520],
        "FP32": [1e39, None, "1", {}, False],
        "FP64": [10**400],
    }
    cases = [
        ({"datatype": datatype, "data": [value]}, f"doesn't fit {datatype}")
        for datatype, values in misfits.items()
        for value in values
    ]
    cases += [
        ({"datatype": "BYTES"}, "not supported"),
        ({"datatype": ["FP32"]}, "must be a string"),
        *(({"shape": shape}, "whole numbers") for shape in ([-1], [1.0], [True], [1] * 65)),
        ({"shape": [10**6, 10**6]}, "takes 1,000,000,000,000 values, and it has 1"),
        ({"shape": [0, 2**62, 2**62], "data": []}, "too large"),
        ({"shape": [3], "data": [[1, 2], [3]]}, "nested"),
        ({"shape": [2, 1], "data": [[1, 2]]}, "nested"),
        ({"data": json.loads("[" * 99 + "]" * 99)}, "nested"),
        ({"data": None}, "either"),
        ({"parameters": {"binary_data_size": 4}}, "either"),
        ({"data": None, "parameters": {"binary_data_size": -4}}, "0 bytes left"),
        ({"name": 1}, "'name'"),
        ({"name": "y" * 9999}, "no input 'yyy"),
    ]
    for fields, cause in cases:
        server.ask(ECHO, json.dumps({"inputs": [tensor(**fields)]})).assert_refused(400, cause)


def test_bad_bodies(server):
    body, headers = encoded({"x": ONES})
    flags, flag_headers = encoded({"x": [True]})
    for request, status, cause in [
        ((b"",), 400, "not valid JSON"),
        ((b"[" * 100_000,), 400, "not valid JSON"),
        ((b"[]",), 400, "JSON object"),
        ((b"{}",), 400, "'inputs' is missing"),
        ((b'{"inputs": []}',), 400, "'x' is missing"),
        ((json.dumps({"inputs": [tensor()] * 2}),), 400, "twice"),
        ((json.dumps({"inputs": [tensor()] * 5000}),), 400, "at most 4,096 inputs"),
        ((json.dumps({"inputs": [tensor()]}).replace("[1]}", "[1e999]}"),), 400, "doesn't fit"),
        ((body,), 400, JSON_LENGTH),
        ((body, {JSON_LENGTH: -1}), 400, "number of bytes"),
        ((body, {JSON_LENGTH: 999}), 400, "has only"),
        ((body[:-1], headers), 400, "11 bytes left"),
        ((body + b"..", headers), 400, "2 bytes more"),
        ((body.replace(b"[3]", b"[4]"), headers), 400, "takes 16 bytes, and it has 12"),
        ((flags[:-1] + b"\2", flag_headers), 400, "0 or 1"),
        ((body, {"Content-Encoding": "br"}), 415, "gzip or deflate"),
        ((body, {"Content-Encoding": "gzip"}), 400, "can't be decompressed"),
        ((zlib.compress(body)[:-2], {"Content-Encoding": "deflate"}), 400, "one whole stream"),
        ((gzip.compress(bytes(2 << 20)), {"Content-Encoding": "gzip"}), 413, "decompressed body"),
    ]:
        server.ask(ECHO, *request).assert_refused(status, cause)


def test_a_long_body_is_refused_before_it_is_sent(server):
    with server.connect() as connection:
        connection.request("POST", ECHO, headers={"Content-Length": 1 << 40})
        reply_on(connection).assert_refused(413, "--max-body")


def test_inputs_that_the_model_refuses(server):
    for model, inputs, status, cause in [
        ("dense", {"x": X.astype(float)}, 400, "wrong dtype"),
        ("dense", {"x": X.T}, 400, "wrong shape"),
        ("dense", {"z": X}, 400, "no input 'z'"),
        ("affine", {"x": ONES, "y": X}, 400, "broadcast"),
        ("taken", {"x": ONES, "index": [3]}, 400, "IndexError"),
        ("branching", {"x": ONES}, 400, "in the server's log"),
        ("folded", {"x": ONES, "shape": X}, 400, "static"),
        ("outer", {"x": normal(800)}, 413, "--max-memory is 4,194,304"),
        ("outer", {"x": normal(200_000)}, 413, ""),
        ("chosen", {"x": normal(1500)}, 413, "--max-memory"),
        ("chosen", {"x": normal(20_000)}, 413, "memory"),
        ("folded", {"x": ONES[:0], "shape": [0, 10**12]}, 413, ""),
        ("broken", {"x": ONES, "fault": 4}, 400, "ValueError: x is too short for <path>"),
    ]:
        for _ in range(2):
            reply = server.infer(model, inputs)
            reply.assert_refused(status, cause)
            assert not re.search(r"served|tests|return|\n", reply.json["error"])
    assert server.infer("outer", {"x": normal(500)}).status == 200
    server.infer("outer", {"x": normal(500)}, binary=False).assert_refused(413, "ask for binary")


def test_the_log_explains_what_a_client_is_not_told(server):
    for model, inputs, status, detail in [
        ("broken", {"fault": 0}, 500, "the device was lost"),
        ("broken", {"fault": 1}, 500, "SystemExit"),
        ("broken", {"fault": 2}, 500, "can't be sent"),
        ("broken", {"fault": 3}, 500, "hunter2"),
        ("branching", {}, 400, "x.sum() > 0"),
    ]:
        reply = server.infer(model, {"x": ONES} | inputs)
        assert reply.status == status and detail not in reply.json["error"]
        incident = re.search(r"\(id (\w+) ", reply.json["error"])[1]
        assert detail in server.log.read_text().partition(incident)[2]


def test_web_pages_are_refused(server):
    body, headers = encoded({"x": ONES})
    server.ask(ECHO, body, headers | {"Origin": "https://example.com"}).assert_refused(403, "Origin")
    server.ask("/metrics", headers={"Host": "example.com"}).assert_refused(403, "Host")
    assert server.ask(ECHO, body, headers | {"Origin": f"http://{server.address}"}).status == 200


def test_raw_binary_requests(server):
    def raw(model, body, **headers):
        return server.ask(f"/v2/models/{model}/infer", body, {JSON_LENGTH: 0} | headers)

    reply = raw("dense", X.tobytes())
    assert_same(reply.outputs, dense(X), 1e-5, 1e-5)
    assert not any("data" in each for each in reply.json["outputs"])
    assert raw("dense", gzip.compress(X.tobytes()), **{"Content-Encoding": "gzip"}).body == reply.body
    assert_same(raw("gate", (2 * ONES).tobytes()).outputs, {"y": ONES})
    raw("dense", X.tobytes()[4:]).assert_refused(400, "multiple of 160 bytes")
    raw("affine", ONES.tobytes()).assert_refused(400, "one input, and this has 2")
    server.infer("echo", {"x": np.int8([1])})
    assert_same(raw("echo", ONES.tobytes()).outputs, {"output0": ONES})  # whatever others have sent
    for kind in (np.ones(3), np.ones((1, 3), np.float32)):
        server.infer("echo", {"x": kind})
        server.ask("/v2/models/echo")
        raw("echo", kind.tobytes()).assert_refused(400, "its metadata showed")
    server.infer("echo", {"x": ONES})
    server.ask("/v2/models/echo/config")
    assert raw("echo", ONES.tobytes()).status == 200


def test_no_route_shows_another_requests_values(server):
    server.infer("renamed", {"hunter2": ONES})
    assert b"hunter2" not in server.ask("/v2/models/renamed").body
    assert server.infer("scaled", {"x": np.float32([271828])}).status == 200
    assert server.infer("scaled", {"x": ONES, "factor": 314159}).status == 200
    page = server.ask("/v2/models/scaled/report")
    assert page.status == 200 and b"314159" not in page.body and b"271828" not in page.body


def test_unknown_routes(server):
    server.ask("/v2/models/absent/infer", b"{}").assert_refused(404, "The models are gate, dense")
    server.ask("/v2/models/echo/versions/2").assert_refused(404, "only the version 1")
    server.ask("/v3").assert_refused(404, "GET /v3")
    server.ask(ECHO).assert_refused(405, "Method Not Allowed")
    assert server.ask(ECHO).headers["Allow"] == "POST"


def test_metadata(server):
    assert server.ask("/v2/models/dense/versions/1").json["outputs"] == [
        {"name": "y", "datatype": "FP32", "shape": [-1, 30]},
        {"name": "shape", "datatype": "INT64", "shape": [2]},
    ]
    assert server.ask("/v2/models/branching").json["inputs"][0]["name"] == "x"
    server.infer("affine", {"x": X, "y": np.int8(1)})
    config = server.ask("/v2/models/affine/config").json
    assert [list(each.values()) for each in config["input"] + config["output"]] == [
        ["x", "TYPE_FP32", [-1, -1]],
        ["y", "TYPE_INT8", []],
        ["scale", "TYPE_FP64", [], True],
        ["shift", "TYPE_INT64", [], True],
        ["sum", "TYPE_FP32", [-1, -1]],
        ["total", "TYPE_INT64", []],
    ]


def test_reports(server):
    server.ask("/v2/models/branching/report").assert_refused(409, "no plan until")
    page = server.ask("/v2/models/%3Cb%3E/report")
    assert page.headers["Content-Type"].startswith("text/html")
    assert b"&lt;b&gt;" in page.body and b"<b>" not in page.body
    for length in (1234, 4321):
        server.infer("both", {"x": normal(length)})
        assert b"[%d]" % length in server.ask("/v2/models/both/report").body


def test_metrics(server):
    server.infer("echo", {"x": ONES})
    name = 'fusegl_requests_total{code="200",model="echo"}'
    before = server.metric(name)
    server.infer("echo", {"x": ONES})
    server.infer("unheard_of", {"x": ONES})
    assert server.metric(name) == before + 1 == server.metric('fusegl_request_seconds_count{model="echo"}')
    assert b"unheard_of" not in server.ask("/metrics").body
    assert server.metric("fusegl_plans") > 0 == server.metric("fusegl_requests_in_flight")


def test_new_shapes_are_no_cause_for_a_warning(server):
    for length in range(70):
        assert server.infer("echo", {"x": normal(length)}).status == 200
    assert "traced again" not in server.log.read_text()
