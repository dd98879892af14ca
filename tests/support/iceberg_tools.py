"""Install what the Iceberg tests need besides venv.txt. Standard library only."""

import os
import shutil
import site
import subprocess
from collections.abc import Sequence
from pathlib import Path

from support.paths import ROOT
from support.tools import install_once, tool_venv

# Starts sooner and compiles less, which suits tiny tables.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=256m"]


def missing_prerequisite() -> str | None:
    missing = [program for program in ("java", "javac", "mvn") if not shutil.which(program)]
    return f"the Iceberg tests need {' and '.join(missing)} on PATH" if missing else None


def site_packages(name: str) -> Path:
    return next(tool_venv(name).parent.glob("lib/python*/site-packages"))


def make_importable() -> None:
    """Let this process import PyIceberg and the rest of iceberg.txt."""
    site.addsitedir(str(site_packages("iceberg")))


def pyiceberg_properties(s3: str) -> dict[str, str]:
    return {
        "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
        "s3.endpoint": s3,
        "s3.region": "us-east-1",
        "s3.access-key-id": "test",
        "s3.secret-access-key": "test",
    }


def class_path(name: str, source: str, provided: Sequence[Path] = ()) -> str:
    """The jars of tests/requirements/NAME.pom.xml, and a Java file of this folder compiled against them."""
    pom, java = ROOT / "tests" / "requirements" / f"{name}.pom.xml", Path(__file__).with_name(source)

    def download(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "-f", str(pom), *goal], check=True)

    jars = sorted(install_once(f"{name}-jars", pom.read_text(), download).glob("*.jar"))

    def compile_into(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        libraries = os.pathsep.join(map(str, [*jars, *provided]))
        subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", folder, java], check=True)

    classes = install_once(f"{name}-classes", pom.read_text() + java.read_text(), compile_into)
    return os.pathsep.join(map(str, [classes, *jars]))
