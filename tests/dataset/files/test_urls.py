"""Files through fsspec: in memory, in an archive, and from an unreliable server on loopback."""

import contextlib
import gzip
import http.server
import itertools
import threading
import zipfile

import pytest
from dataset.files.file_support import outcomes
from marks import needs_fork
from support import run_script

from cachecore.data import Dataset, TextLineDataset
from cachecore.data._files import urls
from cachecore.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)

fsspec = pytest.importorskip("fsspec")

LINES = [b"%09d" % number for number in range(3000)]
TEXT = b"\n".join(LINES)
PAGES = {
    "/data/": b'<a href="?C=N;O=D">Name</a> <a href="a%20b.txt">a b</a> <a href="deep/">deep</a>',
    "/data/deep/": b'<a href="/data/deep/c.txt">c</a>',
}


def resumed_after(dataset, count):
    first, second = iter(dataset), iter(dataset)
    assert list(itertools.islice(first, count)) == LINES[:count]
    second.load_state_dict(first.state_dict())
    return second


def test_readers_of_one_file_in_memory_do_not_disturb_each_other(tmp_path):
    fsspec.filesystem("memory").pipe(tmp_path.as_posix(), TEXT)
    lines = TextLineDataset(f"memory://{tmp_path.as_posix()}", buffer_size=4096)
    assert list(Dataset.zip(lines, lines.prefetch(9))) == list(zip(LINES, LINES, strict=True))


def test_members_of_a_zip_file_are_listed_read_and_resumed(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("a.txt", "deep/b.txt", "c.bin"):
            archive.writestr(name, TEXT)
    archive = f"::file://{(tmp_path / 'all.zip').as_posix()}"
    names = Dataset.list_files(f"zip://**/*.txt{archive}", shuffle=False, encoding="utf-8")
    assert list(names) == [f"zip://a.txt{archive}", f"zip://deep/b.txt{archive}"]
    lines = TextLineDataset(names, buffer_size=4096)
    assert list(resumed_after(lines, 2000)) == LINES[2000:] + LINES


@pytest.mark.parametrize("name", ["a b", "a#1", "a%20b", "é"])
def test_file_urls_may_be_escaped_or_not(name, tmp_path):
    (tmp_path / name).mkdir()
    (path := tmp_path / name / f"{name}.txt").write_bytes(b"line")
    listed = Dataset.list_files(f"{path.parent.as_uri()}/*.txt")
    for names in (path.as_uri(), f"file://{path.as_posix()}", listed):
        assert list(TextLineDataset(names)) == [b"line"]


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        with contextlib.suppress(OSError):
            self.wfile.write(self.answer())

    def answer(self):
        path, _, query = self.path.partition("?")
        page = PAGES.get(f"{path.rstrip('/')}/")
        content = page or (gzip.compress(TEXT, 0, mtime=0) if path.endswith(".gz") else TEXT)
        wanted = None if query == "no-ranges" or page else self.headers.get("Range")
        first, last = map(int, wanted[6:].split("-")) if wanted else (0, len(content))
        trouble = 404 if "missing" in path else self.server.trouble(path, first)
        if isinstance(trouble, int):
            self.send_error(trouble)
            return b""
        part = content[first : last + 1]
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header(
                "Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}"
            )
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Content-Type", "text/html" if page else "text/plain")
        self.end_headers()
        return part[:-1] if trouble == "cut" else part


@pytest.fixture(scope="module")
def running():
    pytest.importorskip("aiohttp")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setattr(urls, "_RETRY_SECONDS", (0,) * 6)
    monkeypatch.setitem(fsspec.config.conf, "http", {"block_size": 4096})
    running.trouble = lambda path, offset: None
    return running


@pytest.mark.parametrize("query", ["", "?signature=a%2Fb*", "?no-ranges"])
def test_a_file_on_a_server_is_listed_read_and_resumed(server, query):
    lines = TextLineDataset(Dataset.list_files(f"{server.url}/a.txt{query}"), buffer_size=4096)
    assert list(resumed_after(lines, 2000)) == LINES[2000:]


@pytest.mark.parametrize("trouble", [503, 520, 429, "cut"])
@pytest.mark.parametrize(("name", "compression"), [("a.txt", ""), ("a.gz", "GZIP")])
def test_passing_errors_are_retried_from_the_offset(server, name, compression, trouble):
    requests = []

    def now_and_then(path, offset):
        requests.append(offset)
        return trouble if len(requests) % 5 in (1, 2) else None

    server.trouble = now_and_then
    assert list(TextLineDataset(f"{server.url}/{name}", compression, 4096)) == LINES
    ranges = [offset for offset in requests if offset]
    assert len(set(ranges)) > 2 and ranges[-1] > len(TEXT) / 2


@pytest.mark.parametrize("first_bad_offset", [0, 20_000])
def test_a_lasting_outage_ends_the_pass_and_its_state_goes_on(server, first_bad_offset):
    server.trouble = lambda path, offset: 503 if offset >= first_bad_offset else None
    lines = TextLineDataset([f"{server.url}/a.txt"] * 2, buffer_size=4096).ignore_errors()
    iterator, found = iter(lines), []
    with pytest.raises(UnavailableError, match="503"):
        found.extend(iterator)
    server.trouble = lambda path, offset: None
    iterator.load_state_dict(iterator.state_dict())
    assert found + list(iterator) == LINES * 2


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (401, PermissionDeniedError),
        (403, PermissionDeniedError),
        (400, FailedPreconditionError),
        (507, UnavailableError),
    ],
)
def test_a_refusal_is_not_taken_for_a_missing_file(server, status, error):
    server.trouble = lambda path, offset: status
    with pytest.raises(error, match=str(status)):
        list(TextLineDataset(f"{server.url}/a.txt").ignore_errors())
    for pattern in ("a.txt", "data/*"):
        with pytest.raises(error, match=str(status)):
            Dataset.list_files(f"{server.url}/{pattern}")


def test_a_missing_file_is_not_retried(server):
    error, *lines = outcomes(TextLineDataset([f"{server.url}/missing", f"{server.url}/a.txt"]))
    assert isinstance(error, NotFoundError) and lines == LINES
    with pytest.raises(InvalidArgumentError, match="no file matches"):
        Dataset.list_files(f"{server.url}/missing")


def test_a_page_of_links_is_listed_whole_or_not_at_all(server):
    def listed(pattern):
        paths = Dataset.list_files(f"{server.url}/data/{pattern}", False, encoding="utf-8")
        return [path.removeprefix(f"{server.url}/data/") for path in paths]

    assert listed("*") == ["a%20b.txt", "deep"]
    assert listed("a b*") == listed("a%20*") == ["a%20b.txt"]
    assert listed("**/*.txt") == ["a%20b.txt", "deep/c.txt"]
    server.trouble = lambda path, offset: 503 if "deep" in path else None
    with pytest.raises(UnavailableError):
        listed("**/*.txt")


@needs_fork
def test_a_forked_child_does_not_complete_its_parents_upload():
    output = run_script("""
        import os, fsspec
        from cachecore.data.io import TFRecordWriter

        class Upload(fsspec.spec.AbstractBufferedFile):
            def _upload_chunk(self, final=False):
                print(os.getpid() == parent, final, self.buffer.tell(), flush=True)

        class Bucket(fsspec.AbstractFileSystem):
            def _open(self, path, mode, **_):
                return Upload(self, path, mode)

        fsspec.register_implementation("bucket", Bucket)
        parent, writer = os.getpid(), TFRecordWriter("bucket://records")
        writer.write(b"a")
        if os.fork():
            os.wait()
            writer.write(b"b")
    """)
    assert output.split() == ["True", "True", "34"]
