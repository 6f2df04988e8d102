import sys

import pytest
from store.store_support import Project, Server


@pytest.fixture(scope="session")
def shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder."""
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    return work


@pytest.fixture(params=["folder", "redis"])
def location(request, tmp_path):
    """The tests that take this are the contract of a store."""
    if request.param == "folder":
        return str(tmp_path / "store")
    server = request.getfixturevalue("shared_server")
    server.client.flushall()
    return server.url


def project_on(folder, location):
    project = Project(folder, location)
    yield project
    sys.modules.pop(project.name, None)


@pytest.fixture
def anywhere(folder, location):
    yield from project_on(folder, location)


@pytest.fixture
def project(folder, tmp_path):
    yield from project_on(folder, str(tmp_path / "store"))
