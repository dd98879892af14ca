"""A loopback proxy that records the requests to an S3 server and can give it the latency of the real one."""

import asyncio
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast
from urllib.parse import parse_qs, unquote, urlsplit

# S3 clients do not pipeline, so a request always starts a chunk.
REQUEST_LINE = re.compile(rb"(GET|PUT|POST|HEAD|DELETE) (/\S*) HTTP/1\.1\r\n")

OPERATIONS = {
    ("GET", "list-type"): "ListObjects",
    ("GET", "uploads"): "ListMultipartUploads",
    ("GET", "versioning"): "GetBucketVersioning",
    ("GET", "lifecycle"): "GetBucketLifecycle",
    ("GET", "tagging"): "GetObjectTagging",
    ("POST", "delete"): "DeleteObjects",
    ("POST", "uploads"): "CreateMultipartUpload",
    ("PUT", "uploadId"): "UploadPart",
    ("POST", "uploadId"): "CompleteMultipartUpload",
    ("DELETE", "uploadId"): "AbortMultipartUpload",
}


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    head: bytes

    @property
    def bucket(self) -> str:
        return urlsplit(self.target).path[1:].partition("/")[0]

    @property
    def key(self) -> str:
        return unquote(urlsplit(self.target).path[1:].partition("/")[2])

    @property
    def query(self) -> dict[str, str]:
        fields = parse_qs(urlsplit(self.target).query, keep_blank_values=True)
        return {name: values[0] for name, values in fields.items()}

    @property
    def operation(self) -> str:
        """S3's name for the request, such as `GetObject`."""
        named = (OPERATIONS.get((self.method, field)) for field in self.query)
        return next(filter(None, named), f"{self.method.title()}Object")

    def header(self, name: str) -> str | None:
        found = re.search(rf"\r\n{name}: *([^\r]*)", self.head.decode("latin-1"), re.IGNORECASE)
        return found[1] if found else None


class Proxy:
    url: str

    def __init__(self, delay: float) -> None:
        self.delay = delay
        self.requests: list[Request] = []
        # Sees each request before the server does. It may answer one that has no body, by returning XML.
        self.intercept: Callable[[Request], str | None] = lambda _: None

    def operations(self) -> Counter[str]:
        return Counter(request.operation for request in self.requests)


class _Downstream(asyncio.Protocol):
    def __init__(self, client: asyncio.Transport) -> None:
        self.client = client

    def data_received(self, data: bytes) -> None:
        if not self.client.is_closing():
            self.client.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.client.close()


class _Upstream(asyncio.Protocol):
    """One client's connection. Callbacks cost half the CPU of streams, which matters beside a benchmark."""

    client: asyncio.Transport

    def __init__(self, proxy: Proxy, port: int, connections: set["_Upstream"]) -> None:
        self.proxy, self.port, self.connections = proxy, port, connections
        self.server: asyncio.Transport | None = None
        self.held: list[bytes] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.client = cast(asyncio.Transport, transport)
        self.client.pause_reading()
        self.connections.add(self)
        self.connecting = asyncio.create_task(self.connect())

    async def connect(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            self.server, _ = await loop.create_connection(lambda: _Downstream(self.client), "127.0.0.1", self.port)
        except OSError:
            self.client.close()
        else:
            self.client.resume_reading()

    def data_received(self, data: bytes) -> None:
        if line := REQUEST_LINE.match(data):
            request = Request(line[1].decode(), line[2].decode(), data.partition(b"\r\n\r\n")[0])
            self.proxy.requests.append(request)
            if (answer := self.proxy.intercept(request)) is not None:
                body = answer.encode()
                self.client.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
                return
            if self.proxy.delay:
                self.held = []
                asyncio.get_running_loop().call_later(self.proxy.delay, self.release)
        if self.held is None:
            self.send(data)
        else:
            self.held.append(data)

    def release(self) -> None:
        held, self.held = self.held or [], None
        for data in held:
            self.send(data)
        if self.server and self.client.is_closing():
            self.server.close()

    def send(self, data: bytes) -> None:
        if self.server and not self.server.is_closing():
            self.server.write(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.connections.discard(self)
        # A request still on its way outlives a killed client, as it would on a network.
        if self.server and self.held is None:
            self.server.close()


@contextmanager
def proxy_to(port: int, delay: float = 0) -> Iterator[Proxy]:
    """Forwards to `port` on loopback, holding every request for `delay` seconds.

    It runs in a thread, and delta-rs keeps the GIL while it waits: delta-rs can use it only from another process.
    """
    proxy, loop = Proxy(delay), asyncio.new_event_loop()
    connections: set[_Upstream] = set()
    listen = loop.create_server(lambda: _Upstream(proxy, port, connections), "127.0.0.1", 0, backlog=1024)
    server = loop.run_until_complete(listen)
    proxy.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def close() -> None:
        server.close()
        while connections:
            for connection in list(connections):
                connection.held = None
                connection.client.abort()
            await asyncio.sleep(0.01)

    try:
        yield proxy
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
