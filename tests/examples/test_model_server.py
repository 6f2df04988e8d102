"""examples/model_server as a process of its own, driven over HTTP and ended with SIGTERM."""

import collections
import contextlib
import http.client
import json
import platform
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from marks import needs_signals
from support import PATIENCE, TESTS, Background, child_environment, on_threads

for library in ("fastapi", "uvicorn", "onnxruntime", "prometheus_client"):
    pytest.importorskip(library)
onnx = pytest.importorskip("onnx")

pytestmark = needs_signals

EXAMPLE = TESTS.parent / "examples" / "model_server"
BUDGET = 3 * 2**20  # It holds one model of ROWS rows, and another that is loading.
ROWS = 120_000
OPSETS = '["" : 17, "ai.onnx.ml" : 1]'

# Runs the example with a witness, which tells when a real session begins to load and when it is
# freed, whatever the pool believes. A load stands still while there is a file NAME.hold.
WITNESS = """
import os, runpy, sys, time, weakref
import onnxruntime

class Session(onnxruntime.InferenceSession):
    def __init__(self, path, *args):
        about = f"{path.stem} {path.stat().st_size}"
        os.write(2, f"witness: begun {about}\\n".encode())
        freed = weakref.finalize(self, os.write, 2, f"witness: freed {about}\\n".encode())
        while path.with_suffix(".hold").exists():
            time.sleep(0.005)
        try:
            super().__init__(path, *args)
        except Exception:
            freed()
            raise

onnxruntime.InferenceSession = Session
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def until(condition):
    """The first true result. No event crosses from the server's process, so it polls."""
    deadline = time.monotonic() + 3 * PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def model_bytes(text, **weights):
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {OPSETS}> {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model.SerializeToString()


def constant(number, rows=ROWS):
    """A model whose vector for any id is [number, number]."""
    return model_bytes(
        "g (int64[n] ids) => (float[n, 2] vectors) { vectors = Gather(table, ids) }",
        table=np.full((rows, 2), number, np.float32),
    )


def answer(number):
    return 200, {"vectors": [[number, number]]}


COUNTER = model_bytes("""
    g (int64 steps) => (float total) <float zero = {0}, float one = {1}, bool yes = {1}> {
        total = Loop(steps, yes, zero)
        <body = step (int64 i, bool go, float a) => (bool on, float b) {
            on = Identity(go)
            b = Add(a, one)
        }>
    }""")
SUM = model_bytes("g (float[n] a, float[m] b) => (float[k] c) { c = Add(a, b) }")
CORRUPT = constant(0)[:-1000]


class Server:
    def __init__(self, folder, process, log_path, budget):
        self.folder, self.process, self.log_path, self.budget = folder, process, log_path, budget

    def await_start(self):
        def address():
            assert self.process.poll() is None, self.log()
            return re.search(r"running on http://(\S+):(\d+)", self.log())

        host, port = until(address).groups()
        assert host == "127.0.0.1"
        self.port = int(port)

    def log(self):
        return self.log_path.read_text()

    def publish(self, name, content):
        (self.folder / "upload").write_bytes(content)
        (self.folder / "upload").replace(self.folder / f"{name}.onnx")

    @contextlib.contextmanager
    def holding(self, name):
        (hold := self.folder / f"{name}.hold").touch()
        try:
            yield
        finally:
            hold.unlink()

    def loads(self, name):
        return self.log().count(f"witness: begun {name} ")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=3 * PATIENCE)

    def send(self, method, path, body=None):
        connection = self.connect()
        connection.request(method, path, body, {"Content-Type": "application/json"})
        return connection

    def ask(self, method, path, body=None):
        return receive(self.send(method, path, body))

    def begin_predict(self, name, **inputs):
        return self.send("POST", f"/models/{name}/predict", json.dumps(inputs or {"ids": [0]}))

    def predict(self, name, **inputs):
        return receive(self.begin_predict(name, **inputs))

    def reload(self, name):
        return self.ask("POST", f"/models/{name}/reload")

    def loaded(self):
        return self.ask("GET", "/models")[1]

    def metric(self, name):
        text = self.ask("GET", "/metrics")[1]
        return float(re.search(rf'^cachecore_{name}{{cache="models"}} (\S+)', text, re.M)[1])

    def memory(self):
        text = self.ask("GET", "/metrics")[1]
        return float(re.search(r"^process_resident_memory_bytes (\S+)", text, re.M)[1])

    def check_the_end(self):
        assert self.process.wait(PATIENCE) == -signal.SIGTERM
        log = self.log()
        assert "Application shutdown complete" in log
        assert not re.search(r"Traceback|Warning|never retrieved", log), log
        loaded, unloaded = (re.findall(rf" {verb} (\S+)\n", log) for verb in ("loaded", "unloaded"))
        assert collections.Counter(loaded) == collections.Counter(unloaded)
        resident = 0
        for event, size in re.findall(r"witness: (begun|freed) \S+ (\d+)", log):
            resident += int(size) if event == "begun" else -int(size)
            assert resident <= self.budget
        assert resident == 0


def receive(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        body = response.read().decode()
    is_json = body and response.getheader("Content-Type") == "application/json"
    return response.status, json.loads(body) if is_json else body


@contextlib.contextmanager
def serve(root, *options, witness=True, loop="uvloop", budget=BUDGET):
    """A running server. In the end it must have kept its budget, and have freed every model."""
    folder, log_path = root / "models", root / "log"
    if "--samples" not in options:
        folder.mkdir()
    command = [
        sys.executable,
        "-W",
        "error::ResourceWarning",
        *["-P", "-c", WITNESS] * witness,
        EXAMPLE,
    ]
    command += [folder, "--port", "0", "--budget-mib", str(budget / 2**20), *options]
    if loop == "asyncio":  # uvicorn takes uvloop if it can import that.
        (root / "uvloop.py").write_text("raise ImportError")
    env = {**child_environment(root), "PYTHONASYNCIODEBUG": "1"}
    with log_path.open("ab") as log:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, env=env)
    try:
        server = Server(folder, process, log_path, budget)
        server.await_start()
        yield server
        process.terminate()
        server.check_the_end()
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module", params=["asyncio", "uvloop"])
def server(request, tmp_path_factory):
    """One server for the tests that need no options. Each uses names of its own."""
    with serve(tmp_path_factory.mktemp("server"), "--timeout", "100", loop=request.param) as server:
        server.publish("plain", constant(1, rows=10))
        server.publish("sum", SUM)
        yield server


@contextlib.contextmanager
def traffic(server, name):
    """Four clients that ask without pause. It gives the list of their answers so far."""
    answers, done = [], threading.Event()

    def ask():
        while not done.is_set():
            answers.append(server.predict(name))

    clients = [Background(ask) for _ in range(4)]
    try:
        yield answers
    finally:
        done.set()
        for client in clients:
            client.result()


def await_more(answers):
    enough = len(answers) + 20
    until(lambda: len(answers) >= enough)


def test_one_command_makes_samples_and_serves_them(tmp_path):
    with serve(tmp_path, "--samples", witness=False) as server:
        for number, name in enumerate(["one", "two", "three"], start=1):
            vectors = [[number, 5], [number, 7]]
            assert server.predict(name, ids=[5, 7]) == (200, {"vectors": vectors})
        assert server.loaded() == ["two", "three"]
        assert (server.metric("misses_total"), server.metric("evictions_total")) == (3, 1)
    assert server.log().count(" unloaded ") == 3


def test_the_budget_holds_while_more_models_are_wanted_than_fit(tmp_path):
    with serve(tmp_path, "--timeout", "100") as server:
        for number in range(6):
            server.publish(f"m{number}", constant(number))

        def ask(seed):
            for number in np.random.default_rng(seed).integers(6, size=20).tolist():
                assert server.predict(f"m{number}") == answer(number)
                assert 0 < server.metric("bytes") <= BUDGET

        on_threads(8, ask)
        assert server.metric("evictions_total") >= 4
        assert all(server.loads(f"m{number}") for number in range(6))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc's allocator")
def test_the_memory_of_unloaded_models_goes_back_to_the_system(tmp_path):
    with serve(tmp_path, "--timeout", "100", budget=16 * BUDGET) as server:
        for number in range(6):
            server.publish(f"m{number}", constant(number, rows=16 * ROWS))
        assert server.predict("m0") == answer(0)
        with_one_model = server.memory()
        for _ in range(4):
            answers = on_threads(6, lambda number: server.predict(f"m{number}"))
            assert answers == [answer(number) for number in range(6)]
            assert server.memory() < with_one_model + server.budget


def test_a_warm_model_answers_while_many_wait_for_a_cold_one(server):
    server.publish("warm", constant(1))
    server.publish("cold", constant(2))
    assert server.predict("warm") == answer(1)
    waits = server.metric("waits_total")
    with server.holding("cold"):
        waiting = [server.begin_predict("cold") for _ in range(200)]
        until(lambda: server.metric("waits_total") >= waits + 199 and server.loads("cold"))
        assert [server.predict("warm") for _ in range(20)] == [answer(1)] * 20
        assert "cold" not in server.loaded()
    assert [receive(connection) for connection in waiting] == [answer(2)] * 200
    assert server.loads("cold") == server.loads("warm") == 1


@pytest.mark.parametrize("name", ["good", "corrupt"])
def test_no_request_fails_during_a_reload(server, name):
    content, status, version = (constant(2), 204, 2) if name == "good" else (CORRUPT, 500, 1)
    server.publish(name, constant(1))
    assert server.predict(name) == answer(1)
    with traffic(server, name) as answers:
        server.publish(name, content)
        with server.holding(name):
            reloading = server.send("POST", f"/models/{name}/reload")
            until(lambda: server.loads(name) == 2)
            await_more(answers)
            assert all(given == answer(1) for given in answers)
        assert receive(reloading)[0] == status
        assert server.predict(name) == answer(version)
        await_more(answers)
    assert all(given in (answer(1), answer(version)) for given in answers)
    assert server.loads(name) == 2


def test_a_reload_that_has_no_room_or_no_file_leaves_the_old_version(server):
    server.publish("grows", constant(1))
    assert server.predict("grows") == answer(1)
    server.publish("grows", constant(2, rows=ROWS * 3 // 2))
    status, body = server.reload("grows")
    assert status == 507 and "beside the kernel that it would replace" in body["detail"]
    (server.folder / "grows.onnx").unlink()
    assert server.reload("grows")[0] == 404
    assert server.predict("grows") == answer(1)


def test_all_who_wait_for_a_corrupt_model_share_one_attempt(server):
    server.publish("broken", CORRUPT)
    waits = server.metric("waits_total")
    with server.holding("broken"):
        waiting = [server.begin_predict("broken") for _ in range(10)]
        until(lambda: server.metric("waits_total") >= waits + 9 and server.loads("broken"))
    refusal = 500, {"detail": "'broken' can't be loaded: see the server's log"}
    assert [receive(connection) for connection in waiting] == [refusal] * 10
    assert server.loads("broken") == 1 and "can't load broken: " in server.log()
    server.publish("broken", constant(3))
    assert server.predict("broken") == answer(3)


def test_a_missing_or_too_large_model_is_refused_and_evicts_nothing(server):
    assert server.predict("plain") == answer(1)
    loaded = server.loaded()
    assert server.predict("late") == (404, {"detail": "there is no model 'late'"})
    server.publish("late", constant(1, rows=2 * ROWS))
    status, body = server.predict("late")
    assert status == 507 and f"max_bytes is {BUDGET}" in body["detail"]
    assert server.loaded() == loaded and server.loads("late") == 0
    server.publish("late", constant(4))
    assert server.predict("late") == answer(4)


def test_no_name_leads_out_of_the_folder(server):
    folder = server.folder
    sibling = folder.with_name(f"{folder.name}-private")
    sibling.mkdir()
    for place in (folder.parent, sibling):
        (place / "secret.onnx").write_bytes(constant(9, rows=1))
    (folder / "link.onnx").symlink_to("../secret.onnx")
    (folder / "chain.onnx").symlink_to("link.onnx")
    (folder / "sibling.onnx").symlink_to(sibling / "secret.onnx")
    (folder / "loop.onnx").symlink_to("loop.onnx")
    (folder / "dangling.onnx").symlink_to("nowhere")
    (folder / "folder.onnx").mkdir()
    names = ["link", "chain", "sibling", "loop", "dangling", "folder", "..", "../secret"]
    names += ["..%2Fsecret", "..%5Csecret", "plain%00", "plain%0A", "%ff", "x" * 300]
    names += [str(sibling / "secret").replace("/", "%2F")]
    for name in names:
        assert (server.predict(name)[0], server.reload(name)[0]) == (404, 404), name
    assert server.loads("secret") == 0
    (folder / "alias.onnx").symlink_to("plain.onnx")
    assert server.predict("alias") == answer(1)


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        *[("plain", body, "application/json object") for body in ["", "{", "[1]", "NaN"]],
        ("plain", "{}", "takes ['ids']"),
        ("plain", '{"ids": [0], "more": [0]}', "takes ['ids']"),
        *[
            ("plain", f'{{"ids": {ids}}}', "rectangular array of int64")
            for ids in ["[1.5]", '["1"]', "[null]", "[true]", "[[1], [1, 2]]", "{}", [2**63]]
        ],
        ("plain", '{"ids": ' + "[" * 100 + "]" * 100 + "}", "rectangular array of int64"),
        ("plain", '{"ids": [[0]]}', "rank"),
        ("plain", '{"ids": [10]}', "out of data bounds"),
        ("sum", '{"a": [1e300], "b": [1]}', "rectangular array of float32"),
        ("sum", '{"a": [1, 2], "b": [1, 2, 3]}', "broadcast"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_request_is_told_the_cause(server, name, body, cause):
    status, reply = server.ask("POST", f"/models/{name}/predict", body)
    assert status == 422 and cause in reply["detail"]


def test_an_output_that_json_lacks_is_null(server):
    assert server.predict("sum", a=[1, 3e38], b=[0.5, 3e38]) == (200, {"c": [1.5, None]})


def test_a_classifiers_maps_are_answered_and_a_string_input_is_refused(server):
    classifier = """g (float[n, 2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (x)
    }"""
    server.publish("labels", model_bytes(classifier))
    assert server.predict("labels", x=[[0.25, 0.75]]) == (200, {"y": [{"no": 0.25, "yes": 0.75}]})
    server.publish("text", model_bytes("g (string[n] x) => (string[n] y) { y = Identity(x) }"))
    status, body = server.predict("text", x=["word"])
    assert status == 501 and "tensor(string)" in body["detail"]


def test_a_request_has_at_most_one_mib(server):
    largest = b'{"ids": [0]}'.ljust(2**20)
    assert server.ask("POST", "/models/plain/predict", largest) == answer(1)
    assert server.ask("POST", "/models/plain/predict", largest + b" ")[0] == 413
    chunks = iter([largest, b" "])  # These are sent with no Content-Length.
    assert server.ask("POST", "/models/plain/predict", chunks)[0] == 413


def test_a_timeout_keeps_the_load_and_stops_the_run(tmp_path):
    with serve(tmp_path, "--timeout", "0.5") as server:
        server.publish("slow", constant(1))
        for version, request in enumerate([server.predict, server.reload], start=1):
            server.publish("slow", constant(version))
            with server.holding("slow"):
                assert request("slow") == (504, {"detail": "'slow' took over 0.5 s"})
            until(lambda: server.predict("slow") == answer(version))  # noqa: B023
            assert server.loads("slow") == version

        server.publish("counter", COUNTER)
        until(lambda: server.predict("counter", steps=3) == (200, {"total": 3}))
        assert server.predict("counter", steps=2**62)[0] == 504
        until(lambda: server.metric("leases") == 0)


def test_an_idle_model_is_unloaded_without_traffic(tmp_path):
    with serve(tmp_path, "--idle-seconds", "0.1") as server:
        server.publish("idle", constant(1))
        assert server.predict("idle") == answer(1)
        until(lambda: "witness: freed idle" in server.log())


def test_sigterm_lets_a_request_finish_and_then_unloads_every_model(tmp_path):
    with serve(tmp_path, "--timeout", "100") as server:
        server.publish("idle", constant(1))
        server.publish("loading", constant(2))
        assert server.predict("idle") == answer(1)
        with server.holding("loading"):
            waiting = server.begin_predict("loading")
            until(lambda: server.loads("loading"))
            server.process.terminate()
            until(lambda: "Waiting for connections to close" in server.log())
            assert "witness: freed" not in server.log()
        assert receive(waiting) == answer(2)
        server.check_the_end()
    assert server.log().count("witness: freed") == 2
