"""An S3 in memory on loopback. It records its requests, fails as a test asks it to, and checks no signature."""

import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import formatdate
from http import HTTPStatus
from socketserver import StreamRequestHandler, ThreadingTCPServer
from typing import NoReturn, Self

from support import proxy
from support.memory_s3 import MemoryS3, Object, Reply, Request
from support.minio import Folder
from support.net import aws_variables


class Reset(Exception):
    """Raised in `intercept`, it resets the connection."""


class FakeS3(MemoryS3):
    url: str

    def __init__(self) -> None:
        super().__init__()
        self.requests: list[Request] = []
        # Sees each request first, in the connection's own thread. It may answer, wait, stall or raise Reset.
        self.intercept: Callable[[Request], Reply | None] = lambda _: None
        # Of "reads" and of "writes".
        self.most_in_flight: Counter[str] = Counter()
        self._in_flight: Counter[str] = Counter()
        self.stopped = threading.Event()

    def variables(self) -> dict[str, str]:
        return aws_variables(self.url)

    def bucket(self, name: str) -> "FakeFolder":
        return FakeFolder(name, "", self)

    def stall(self) -> NoReturn:
        """Never answer this request."""
        self.stopped.wait()
        raise Reset

    def answer(self, request: Request) -> Reply:
        kind = "reads" if request.is_read else "writes"
        with self.lock:
            self.requests.append(request)
            self._in_flight[kind] += 1
            self.most_in_flight[kind] = max(self.most_in_flight[kind], self._in_flight[kind])
        try:
            return self.intercept(request) or self.serve(request)
        finally:
            # Before the reply is sent, so that the client's next request is never counted beside this one.
            with self.lock:
                self._in_flight[kind] -= 1


@dataclass(frozen=True)
class FakeFolder(Folder):
    """What a test does through it is no request, and meets no fault."""

    server: FakeS3

    def put_all(self, files: Iterable[tuple[str, bytes, float]]) -> Self:
        for name, contents, modified in files:
            with self.server.lock:
                self.server.buckets[self.bucket].put(self.prefix + name, Object(contents, modified))
        return self

    def put(self, name: str, contents: bytes) -> None:
        self.put_all([(name, contents, self.server.now())])

    def get(self, name: str) -> bytes:
        return self.server.buckets[self.bucket].objects[self.prefix + name].body

    def delete(self, names: Iterable[str]) -> None:
        with self.server.lock:
            for name in names:
                self.server.buckets[self.bucket].delete(self.prefix + name)

    def objects(self) -> dict[str, Object]:
        """By name, in order. They are the stored ones, so a test can change their class or their encryption."""
        with self.server.lock:
            bucket = self.server.buckets[self.bucket]
            keys = (key for key in bucket.sorted_keys if key.startswith(self.prefix))
            return {key.removeprefix(self.prefix): bucket.objects[key] for key in keys}

    def etags(self) -> dict[str, str]:
        return {name: stored.etag for name, stored in self.objects().items()}

    def age(self, seconds: float) -> None:
        """Move the date of every object this far into the past. No contents change, and so no ETag."""
        for stored in self.objects().values():
            stored.modified -= seconds


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024
    s3: FakeS3


class _Connection(StreamRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            try:
                while request := self.read_request():
                    self.send(request, self.server.s3.answer(request))
            except Reset:
                # Closing with no time to linger sends RST.
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()

    def read_request(self) -> Request | None:
        """None once the client has gone."""
        head = b""
        while (line := self.rfile.readline()) != b"\r\n":
            if not line:
                return None
            head += line
        method, target, _ = head.decode().split(" ", 2)
        start = proxy.Request(method, target, head)
        length = int(start.header("Content-Length") or 0)
        body = self.rfile.read(length)
        if len(body) < length:
            return None
        if "aws-chunked" in (start.header("Content-Encoding") or ""):
            body = _join_chunks(body)
        return Request(method, target, head, body, time.monotonic())

    def send(self, request: Request, reply: Reply) -> None:
        date = formatdate(self.server.s3.now(), usegmt=True)
        headers = {"Date": date, "Content-Length": len(reply.body), **reply.headers}
        lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        head = "\r\n".join([*lines, "", ""]).encode()
        self.wfile.write(head if request.method == "HEAD" else head + reply.body)


def _join_chunks(body: bytes) -> bytes:
    """Each chunk is its size in hexadecimal on one line, and then its bytes. The last is empty."""
    chunks: list[bytes] = []
    position = 0
    while True:
        start = body.index(b"\r\n", position) + 2
        size = int(body[position:start].partition(b";")[0], 16)
        if size == 0:
            return b"".join(chunks)
        chunks.append(body[start : start + size])
        position = start + size + 2


@contextmanager
def start_fake_s3() -> Iterator[FakeS3]:
    s3 = FakeS3()
    with _Server(("127.0.0.1", 0), _Connection) as server:
        server.s3 = s3
        s3.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield s3
        finally:
            s3.stopped.set()
            server.shutdown()
