"""A table as each kind of catalog names it: to Spark, to Dredger, and to the tests."""

import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from iceberg.state import State, Storage
from support import cli
from support.cli import Json
from support.iceberg_rest import Request, send

BUCKET = "lake"


@dataclass(frozen=True)
class Table(ABC):
    storage: Storage
    namespace: str
    name: str

    @property
    @abstractmethod
    def catalog(self) -> str:
        """Spark's name for it."""

    @abstractmethod
    def arguments(self) -> list[str]:
        """What names the table on Dredger's command line."""

    @abstractmethod
    def metadata_path(self) -> str: ...

    @property
    def identifier(self) -> str:
        return f"{self.namespace}.{self.name}"

    def __str__(self) -> str:
        return f"{self.catalog}.{self.identifier}"

    def state(self) -> State:
        return State(self.storage, self.metadata_path())

    def dredger(self, command: str, *flags: object, status: int | None = 0, env: cli.Env = None) -> Json:
        """The JSON report. With no `status`, the command may succeed or fail, but not be misused."""
        variables = {**self.storage.aws.variables, "AWS_ALLOW_HTTP": "true", **(env or {})}
        done = cli.run(command, *self.arguments(), *flags, "--json", status=status, env=variables)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return dict(json.loads(done.stdout))


@dataclass(frozen=True)
class RestTable(Table):
    url: str
    catalog = "rest"

    def arguments(self) -> list[str]:
        return [self.identifier, "--catalog", self.url]

    @property
    def route(self) -> str:
        return f"/v1/namespaces/{self.namespace}/tables/{self.name}"

    def metadata_path(self) -> str:
        return str(send(self.url, Request("GET", self.route, {}, b"")).body["metadata-location"])


@dataclass(frozen=True)
class GlueTable(Table):
    catalog = "glue"

    def arguments(self) -> list[str]:
        return [self.identifier, "--catalog", "glue"]

    def entry(self) -> Json:
        return dict(self.storage.glue.get_table(DatabaseName=self.namespace, Name=self.name)["Table"])

    def metadata_path(self) -> str:
        return str(self.entry()["Parameters"]["metadata_location"])


@dataclass(frozen=True)
class HadoopTable(Table):
    warehouse: str
    catalog = "hadoop"

    @property
    def folder(self) -> str:
        return f"{self.warehouse}/{self.namespace}/{self.name}"

    def arguments(self) -> list[str]:
        return [self.folder, "--catalog", "hadoop"]

    def metadata_path(self) -> str:
        """The hint must name the newest version, since some readers look no further."""
        paths = self.storage.listing(f"{self.folder}/metadata")
        found = (re.fullmatch(r".*/v(\d+)(\.gz)?\.metadata\.json", path) for path in paths)
        versions = {int(match[1]): match[0] for match in found if match}
        assert int(self.storage.read(f"{self.folder}/metadata/version-hint.text")) == max(versions)
        return versions[max(versions)]


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(table: Table, folder: Path, cause: str, *commands: str) -> None:
    """Each command fails and names `cause`. Neither the catalog's pointer nor anything under `folder` changes."""
    before = table.metadata_path(), contents(folder)
    for command in commands or ("compact", "vacuum", "maintain"):
        report = table.dredger(command, *(() if command == "compact" else cli.NO_RETENTION), status=1)
        # The folder is named after the test.
        assert cause in json.dumps(report).replace(str(folder), ""), command
        assert (table.metadata_path(), contents(folder)) == before, command
