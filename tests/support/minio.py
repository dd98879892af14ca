"""A MinIO server on loopback. It enforces S3's limits, and its conditional PUT is atomic."""

import io
import itertools
import re
import shutil
import tarfile
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from support.log import Action, parse_commit
from support.net import aws_variables, free_port, wait_until
from support.paths import TOOLS
from support.servers import serving
from support.tools import conda_tool

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

USER, PASSWORD = "dredger", "dredger-secret"
SERVER_SETTINGS = {
    "MINIO_ROOT_USER": USER,
    "MINIO_ROOT_PASSWORD": PASSWORD,
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
    # The server shares its cores with whatever is being measured.
    "MINIO_SCANNER_SPEED": "slowest",
    "MINIO_API_ODIRECT": "off",
    "GOGC": "400",
}
RAM_DISK = Path("/dev/shm")
RAM_DISK_NEEDED_BYTES = 6 << 30


class Minio:
    def __init__(self, port: int) -> None:
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self._buckets = itertools.count()
        self.client: S3Client = boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=USER,
            aws_secret_access_key=PASSWORD,
            region_name="us-east-1",
            config=Config(retries={"max_attempts": 0}, request_checksum_calculation="when_required", read_timeout=600),
        )
        self.client.meta.events.register("before-sign.s3.PutObject", _ask_to_unpack)

    def variables(self, endpoint: str | None = None) -> dict[str, str]:
        """For Dredger's environment or delta-rs's storage options; `endpoint` may be a proxy's."""
        return {**aws_variables(endpoint or self.url, USER, PASSWORD), "AWS_ALLOW_HTTP": "true"}

    def new_bucket(self) -> "Prefix":
        bucket = f"bucket-{next(self._buckets)}"
        self.client.create_bucket(Bucket=bucket)
        return Prefix(bucket, "", self)

    def is_ready(self) -> bool:
        try:
            self.client.list_buckets()
        except (BotoCoreError, ClientError):
            return False
        return True


def _ask_to_unpack(request: Any, **_: Any) -> None:
    if request.url.endswith("/unpack.tar"):
        request.headers["X-Amz-Meta-Snowball-Auto-Extract"] = "true"


@dataclass(frozen=True)
class Folder(ABC):
    """A folder of a bucket, usually a table. Names are relative to it."""

    scheme: ClassVar[str] = "s3"
    bucket: str
    prefix: str

    @abstractmethod
    def put_all(self, files: Iterable[tuple[str, bytes, float]]) -> Self:
        """Write (name, contents, modification time)."""

    @abstractmethod
    def put(self, name: str, contents: bytes) -> None: ...

    @abstractmethod
    def get(self, name: str) -> bytes: ...

    @abstractmethod
    def etags(self) -> dict[str, str]:
        """Every object's, by name."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.prefix}".removesuffix("/")

    def __truediv__(self, name: str) -> Self:
        return replace(self, prefix=f"{self.prefix}{name}/")

    def data_files(self) -> set[str]:
        return {name for name in self.etags() if not name.startswith("_delta_log/")}

    def upload(self, folder: Path) -> Self:
        """Copy a local folder, keeping its modification times."""
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        return self.put_all((str(path.relative_to(folder)), path.read_bytes(), path.stat().st_mtime) for path in files)

    def download(self, folder: Path) -> Path:
        for name in self.etags():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(self.get(name))
        return folder

    def versions(self) -> list[int]:
        return [int(name[:20]) for name in (self / "_delta_log").etags() if re.fullmatch(r"\d{20}\.json", name)]

    def commit(self, version: int) -> list[Action]:
        return parse_commit(self.get(commit_name(version)))


@dataclass(frozen=True)
class Prefix(Folder):
    """A folder on MinIO."""

    server: Minio

    def put_all(self, files: Iterable[tuple[str, bytes, float]]) -> Self:
        """In one request: MinIO unpacks an archive, and takes the modification times from it."""
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
                for name, contents, modified in files:
                    entry = tarfile.TarInfo(self.prefix + name)
                    entry.size, entry.mtime = len(contents), int(modified)
                    archive.addfile(entry, io.BytesIO(contents))
            packed.seek(0)
            self.server.client.put_object(Bucket=self.bucket, Key="unpack.tar", Body=packed)
        return self

    def put(self, name: str, contents: bytes) -> None:
        self.server.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=contents)

    def get(self, name: str) -> bytes:
        return self.server.client.get_object(Bucket=self.bucket, Key=self.prefix + name)["Body"].read()

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            self.server.client.delete_object(Bucket=self.bucket, Key=self.prefix + name)

    def modified(self, name: str) -> datetime:
        """From a listing, which unlike a header has fractions of a second."""
        listing = self.server.client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix + name)
        return listing["Contents"][0]["LastModified"]

    def etags(self) -> dict[str, str]:
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=self.prefix)
        entries = (entry for page in pages for entry in page.get("Contents", []))
        return {entry["Key"].removeprefix(self.prefix): entry["ETag"] for entry in entries}


def commit_name(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def missing_prerequisite() -> str | None:
    available = shutil.which("minio") or shutil.which("micromamba") or (TOOLS / "minio" / ".recipe").exists()
    return None if available else "MinIO needs minio or micromamba on PATH"


def executable() -> str:
    return shutil.which("minio") or str(conda_tool("minio", "minio-server") / "minio")


@contextmanager
def start_minio() -> Iterator[Minio]:
    """Its data is in memory where there is room, since it would otherwise wait on the disk for every object."""
    program, server = executable(), Minio(free_port())
    has_room = RAM_DISK.is_dir() and shutil.disk_usage(RAM_DISK).free > RAM_DISK_NEEDED_BYTES
    with tempfile.TemporaryDirectory(prefix="dredger-minio-", dir=RAM_DISK if has_room else None) as scratch:
        command = [program, "server", "--quiet", "--address", f"127.0.0.1:{server.port}", scratch]
        with serving(command, server.port, SERVER_SETTINGS):
            wait_until(server.is_ready, "MinIO to be ready")
            yield server
