"""Real Spark with Delta, in local mode, driven from a process that need not have pyspark."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE
from typing import Any

from support.cli import environment
from support.iceberg_tools import QUICK_JVM
from support.paths import ROOT
from support.servers import process_group
from support.tools import install_once, tool_venv

DEFAULTS = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
}
# The tests' tables are tiny, so planning and compiling would take nearly all the time.
QUICK = {
    "spark.master": "local[2]",
    "spark.driver.extraJavaOptions": " ".join([*QUICK_JVM, "-Xms1g"]),
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.artifact.isolation.enabled": "false",
}


class SparkError(Exception):
    pass


class Spark:
    def __init__(self, process: subprocess.Popen[str], log: Path) -> None:
        self.process, self.log = process, log

    def sql(self, query: str) -> list[dict[str, Any]]:
        """Values that JSON lacks, such as decimals and timestamps, come back as text."""
        return list(self._call("sql", query))

    def stream(self, table: Path, checkpoint: Path) -> int:
        """Run a streaming read until it has caught up, and count the rows that it was given."""
        return int(self._call("stream", str(table), str(checkpoint)))

    def forget(self) -> None:
        """Drop cached snapshots, so that the next query loads the log from storage."""
        self._call("forget")

    @contextmanager
    def settings(self, values: Mapping[str, str]) -> Iterator[None]:
        """Set options that the session was not started with, for a while."""
        for name, value in values.items():
            self.sql(f"set {name}={value}")
        try:
            yield
        finally:
            for name in values:
                self.sql(f"reset {name}")

    def _call(self, *request: str) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise SparkError(f"Spark stopped:\n{self.log.read_text()[-4000:]}")
        reply = json.loads(line)
        if "error" in reply:
            raise SparkError(f"{request}\n{reply['error']}")
        return reply["value"]


def missing_prerequisite() -> str | None:
    missing = [program for program in ("java", "mvn") if not shutil.which(program)]
    return f"Spark needs {' and '.join(missing)} on PATH" if missing else None


def delta_jars() -> list[Path]:
    pom = ROOT / "tests" / "requirements" / "spark.pom.xml"

    def install(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        # Spark ships the rest, in versions that these would shadow.
        groups = "-DincludeGroupIds=io.delta,io.unitycatalog"
        goal = ["dependency:copy-dependencies", groups, f"-DoutputDirectory={folder}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "-f", str(pom), *goal], check=True)

    return sorted(install_once("spark-jars", pom.read_text(), install).glob("*.jar"))


@contextmanager
def running_driver(
    python: Path, driver: str, settings: Mapping[str, str]
) -> Iterator[tuple[subprocess.Popen[str], Path]]:
    """Run a script of this folder that starts a session. Yields its process and its log."""
    with tempfile.TemporaryDirectory(prefix="dredger-spark-") as scratch:
        configuration = {"spark.local.dir": scratch, **settings}
        log = Path(scratch) / "spark.log"
        command = [python, "-P", Path(__file__).with_name(driver), json.dumps(configuration)]
        env = environment({"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python), "TZ": "UTC"})
        with (
            log.open("w") as stderr,
            process_group(command, env=env, cwd=scratch, stdin=PIPE, stdout=PIPE, stderr=stderr) as process,
        ):
            yield process, log


@contextmanager
def start_spark(settings: Mapping[str, str] | None = None) -> Iterator[Spark]:
    """Install Spark if need be, and yield a session that is ready for its first query."""
    python, jars = tool_venv("spark") / "python", os.pathsep.join(map(str, delta_jars()))
    configuration = {**DEFAULTS, "spark.driver.extraClassPath": jars, **(settings or {})}
    with running_driver(python, "spark_driver.py", configuration) as (process, log):
        spark = Spark(process, log)
        spark.forget()
        yield spark
