"""A stand-in for Google Cloud Storage: MinIO behind `stand_in.py`. The emulators cannot take the client's writes."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from support.minio import Folder, Minio, Prefix
from support.net import free_port, gcs_variables
from support.servers import serving


@contextmanager
def stand_in(kind: str, server_port: int) -> Iterator[int]:
    """Yields the port that it listens on."""
    port = free_port()
    with serving([sys.executable, "-P", Path(__file__).with_name("stand_in.py"), kind, port, server_port], port):
        yield port


class Gcs:
    def __init__(self, minio: Minio, port: int) -> None:
        self.minio, self.port = minio, port

    def variables(self, endpoint: str | None = None) -> dict[str, str]:
        return gcs_variables(endpoint or f"http://127.0.0.1:{self.port}")

    def new_bucket(self) -> "GcsFolder":
        folder = self.minio.new_bucket()
        resources = [f"arn:aws:s3:::{folder.bucket}", f"arn:aws:s3:::{folder.bucket}/*"]
        public = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:*"], "Resource": resources}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [public]})
        self.minio.client.put_bucket_policy(Bucket=folder.bucket, Policy=policy)
        return GcsFolder(folder.bucket, "", self)


@dataclass(frozen=True)
class GcsFolder(Folder):
    """The tests themselves go straight to MinIO."""

    scheme = "gs"
    server: Gcs

    @property
    def on_minio(self) -> Prefix:
        return Prefix(self.bucket, self.prefix, self.server.minio)

    def put_all(self, files: Iterable[tuple[str, bytes, float]]) -> Self:
        self.on_minio.put_all(files)
        return self

    def put(self, name: str, contents: bytes) -> None:
        self.on_minio.put(name, contents)

    def get(self, name: str) -> bytes:
        return self.on_minio.get(name)

    def etags(self) -> dict[str, str]:
        return self.on_minio.etags()
