"""Azurite, Microsoft's emulator of Azure's blob storage, on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from azure.storage.blob import ContainerClient

from support.minio import Folder
from support.net import azure_variables, free_port
from support.servers import serving
from support.tools import conda_tool, install_once

PACKAGE = "azurite@3.37.0"
ACCOUNT = "devstoreaccount1"
# Every copy of the emulator has this key.
KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
ONELAKE = "onelake"


class Azurite:
    def __init__(self, port: int, clock: Path) -> None:
        self.port, self.url, self.clock = port, f"http://127.0.0.1:{port}", clock
        self._containers = itertools.count()

    def variables(self, endpoint: str | None = None) -> dict[str, str]:
        return azure_variables(endpoint or self.url)

    def new_bucket(self, account: str = ACCOUNT) -> "Container":
        name = f"container-{next(self._containers)}"
        client = ContainerClient(f"{self.url}/{account}", name, {"account_name": account, "account_key": KEY})
        client.create_container()
        return Container(name, "", self, client)


@dataclass(frozen=True)
class Container(Folder):
    """A folder on Azurite."""

    scheme = "az"
    server: Azurite
    client: ContainerClient

    def put_all(self, files: Iterable[tuple[str, bytes, float]]) -> Self:
        try:
            for name, contents, modified in files:
                self.server.clock.write_text(str(int(modified * 1000)))
                self.put(name, contents)
        finally:
            self.server.clock.write_text("")
        return self

    def put(self, name: str, contents: bytes) -> None:
        self.client.upload_blob(self.prefix + name, contents, overwrite=True)

    def get(self, name: str) -> bytes:
        return self.client.download_blob(self.prefix + name).readall()

    def etags(self) -> dict[str, str]:
        return {blob.name.removeprefix(self.prefix): blob.etag for blob in self.client.list_blobs(self.prefix or None)}


def missing_prerequisite() -> str | None:
    return None if shutil.which("npm") or shutil.which("micromamba") else "Azurite needs npm or micromamba on PATH"


def path_with_node() -> str:
    if shutil.which("npm"):
        return os.environ["PATH"]
    return f"{conda_tool('node', 'nodejs=20')}{os.pathsep}{os.environ['PATH']}"


@contextmanager
def start_azurite() -> Iterator[Azurite]:
    path = path_with_node()

    def install(folder: Path) -> None:
        command = ["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix", str(folder), PACKAGE]
        subprocess.run(command, env={**os.environ, "PATH": path}, check=True)

    program = install_once("azurite", PACKAGE, install) / "node_modules" / ".bin" / "azurite-blob"
    with tempfile.NamedTemporaryFile() as clock:
        server = Azurite(free_port(), Path(clock.name))
        command = ["node", "--require", Path(__file__).with_name("azurite_clock.js"), program]
        address = ["--blobHost", "127.0.0.1", "--blobPort", server.port]
        options = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        variables = {"PATH": path, "CLOCK_FILE": clock.name, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY};{ONELAKE}:{KEY}"}
        with serving([*command, *address, *options], server.port, variables):
            yield server
