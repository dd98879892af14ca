"""Merging our own large outputs on MinIO: how many of their bytes pass through the process."""

import select
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

from bench.big_log import commit_bytes
from bench.harness import Bench, dredger
from bench.results import Table, at_most, mebibytes, megabytes, seconds
from bench.tables import fingerprint, source
from support import log
from support.minio import Prefix, commit_name, start_minio
from support.proxy import proxy_to

OUTPUTS = 5
# Of `stream`, whose files take about 153 KB each in zstd.
FILES_PER_OUTPUT = 220
# Nothing else writes here, so no commit need wait for the last to settle.
NO_SETTLING = {"DREDGER_WRITERS": "conditional"}


class Meter(socketserver.ThreadingTCPServer):
    """Relays loopback connections to a port, and counts the bytes that go either way, headers included."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port = port
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        # Appending needs no lock, where adding to a total would.
        self.sizes: list[int] = []


class _Relay(socketserver.BaseRequestHandler):
    server: Meter

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.port)) as upstream, suppress(ConnectionError):
            peers = {self.request: upstream, upstream: self.request}
            for end in peers:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                readable, _, _ = select.select(list(peers), [], [])
                for end in readable:
                    data = end.recv(1 << 20)
                    if not data:
                        return
                    self.server.sizes.append(len(data))
                    peers[end].sendall(data)


@contextmanager
def _meter_to(url: str) -> Iterator[Meter]:
    with Meter(urlsplit(url).port or 0) as meter:
        threading.Thread(target=meter.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield meter
        finally:
            meter.shutdown()


def start_like(table: Prefix, original: Path) -> None:
    """Create an empty table with the schema of a local one."""
    actions = [{"protocol": log.protocol(original)}, {"metaData": log.metadata(original)}]
    table.put(commit_name(0), commit_bytes(actions))


def _write_outputs(table: Prefix) -> None:
    """By the build under test, since it may trust only what it has written itself."""
    original = source("stream")
    start_like(table, original)
    files = cycle(sorted(log.live_files(original), key=lambda file: str(file["path"])))
    for output in range(OUTPUTS):
        batch = {f"{output}-{file['path']}": file for file in islice(files, FILES_PER_OUTPUT)}
        table.put_all((name, log.data_path(original, file).read_bytes(), 0) for name, file in batch.items())
        adds = [{"add": {**file, "path": name}} for name, file in batch.items()]
        table.put(commit_name(table.versions()[-1] + 1), commit_bytes(adds))
        # Earlier outputs are not small by this measure, so they stay as they are.
        dredger("compact", table, "--small-size", "4MiB", env={**table.server.variables(), **NO_SETTLING})


def _fingerprint(table: Prefix, copy: Path) -> str:
    (table / "_delta_log").download(copy / "_delta_log")
    for file in log.live_files(copy):
        log.data_path(copy, file).write_bytes(table.get(file["path"]))
    return fingerprint(copy)


def assembly(bench: Bench) -> list[Table]:
    copy = bench.scratch / "assembly"
    with start_minio() as server:
        table = server.new_bucket() / "tiers"
        _write_outputs(table)
        rows = _fingerprint(table, copy)
        with proxy_to(server.port) as proxy, _meter_to(proxy.url) as meter:
            report = dredger("compact", table, env={**server.variables(meter.url), **NO_SETTLING})
        if (report["files_removed"], report["files_added"]) != (OUTPUTS, 1):
            raise RuntimeError(f"{OUTPUTS} files did not become one: {report}")
        if _fingerprint(table, copy) != rows:
            raise RuntimeError(f"the merge changed the rows of {table}")
    moved = sum(meter.sizes)
    row = {
        "Merged": f"{OUTPUTS} outputs of {mebibytes(report['bytes_removed'] / OUTPUTS)}",
        "Through the process": megabytes(moved),
        "Share of their size": at_most(moved / report["bytes_removed"], 0.05, "{:.1%}"),
        "Column chunks copied in the store": str(report["column_chunks"].get("copied_in_store", 0)),
        "Requests": str(len(proxy.requests)),
        "Processor time": seconds(report["cpu_seconds"]),
    }
    return [[row]]
