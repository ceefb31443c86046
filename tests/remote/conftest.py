"""Servers on loopback: moto's S3, and a web server that can be told to misbehave."""

import functools
import gzip
import http.server
import io
import re
import threading
import time
from pathlib import Path

import pytest

from feedline._storage import retries


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": 0}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_PUT(self):
        self.answer(403, {})

    def send_head(self):
        server, path = self.server, Path(self.translate_path(self.path))
        server.requests.append((self.command, self.path, self.headers["Range"]))
        if refusal := server.refusal(self):
            return self.answer(*refusal)
        fault = server.faults.pop(0) if server.faults and path.is_file() else server.always
        if fault == "stall":
            server.released.wait(20)
            return None
        if isinstance(fault, int):
            return self.send_error(fault)
        if not path.is_file():
            return super().send_head()
        with server.lock:
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(server.delay)
        with server.lock:
            server.busy -= 1
        body = whole = path.read_bytes()
        if gzips := server.gzips and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = whole = gzip.compress(whole, mtime=0)
        if (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")) and fault != "no ranges":
            if int(asked[1]) >= len(whole):
                return self.answer(416, {})
            body = whole[int(asked[1]) : int(asked[2]) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(body) - 1}/{len(whole)}")
        else:
            self.send_response(200)
        if fault != "cut without length" or self.command == "HEAD":
            self.send_header("Content-Length", str(len(body)))
        if gzips:
            self.send_header("Content-Encoding", "gzip")
        self.send_header("ETag", f'"{hash(whole)}"')
        self.end_headers()
        return io.BytesIO(body[: len(body) // 2] if str(fault).startswith("cut") else body)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        self.url, self.folder = f"http://127.0.0.1:{self.server_port}", folder
        self.requests, self.faults, self.always, self.delay = [], [], None, 0
        self.gzips, self.refusal = False, lambda request: None
        self.lock, self.busy, self.most_busy, self.released = threading.Lock(), 0, 0, threading.Event()

    def handle_error(self, *_):
        """Clients hang up on purpose here."""


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "PAUSES", (0, 0, 0))
    (tmp_path / "www").mkdir()
    with Server(tmp_path / "www") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture(scope="session")
def s3(inputs):
    """The URL of a bucket that has all of the inputs."""
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        filesystem = fsspec.filesystem("s3")
        filesystem.mkdir("bucket")
        filesystem.put(f"{inputs}/", "bucket/", recursive=True)
        yield "s3://bucket"
    server.stop()
