"""examples/tenant_service.py under gunicorn, with three workers that share a store."""

import contextlib
import signal
import socket
import subprocess
import sys

import pytest
from store.store_support import Server
from support import TESTS, child_environment, eventually, on_threads

for library in "fastapi", "uvicorn", "gunicorn":
    pytest.importorskip(library)
httpx = pytest.importorskip("httpx")


@pytest.fixture(params=["folder", "redis"])
def service(request, tmp_path):
    environment = child_environment(TESTS.parent / "examples") | {"ADMIN_TOKEN": "token"}
    del environment["CACHECORE_STORE"]
    with contextlib.ExitStack() as stack:
        if request.param == "redis":
            environment["CACHECORE_STORE"] = stack.enter_context(Server()).url
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        options = f"-k uvicorn.workers.UvicornWorker -w 3 --preload -b fd://{listener.fileno()}"
        process = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", "tenant_service:app", *options.split()],
            stdout=stack.enter_context(open(tmp_path / "log", "a")),
            cwd=tmp_path,
            env=environment | {"HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)
        yield process, f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_one_build_one_invalidation_and_a_restart_that_rebuilds_nothing(service, tmp_path):
    process, url = service
    client = httpx.Client(
        base_url=url, timeout=60, trust_env=False, headers={"Connection": "close"}
    )

    def answers(tenant):
        replies = on_threads(6, lambda _: client.get(f"/tenants/{tenant}/plan").json())
        return {it["value"] for it in replies}, {it["worker"] for it in replies}

    def queries():
        return (tmp_path / "log").read_text().count("querying")

    def put(token):
        return client.put("/admin/acme/plan?value=pro", headers={"X-Admin-Token": token})

    with client:
        workers = set()
        eventually(lambda: workers.update(answers("acme")[1]) or len(workers) > 1)
        assert answers("other")[0] == {None} and queries() == 2
        assert put("wrong").status_code == 403 and put("token").json() == 1
        eventually(lambda: answers("acme")[0] == {"pro"})
        assert all(answers("acme")[0] == {"pro"} for _ in range(5)) and queries() == 3
        process.send_signal(signal.SIGHUP)

        def are_all_new():
            with contextlib.suppress(httpx.TransportError):
                return not answers("acme")[1] & workers

        eventually(are_all_new)
        assert (answers("acme")[0], answers("other")[0], queries()) == ({"pro"}, {None}, 3)
