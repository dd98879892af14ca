"""A `watch` with a `--state` folder, seen as its operator sees it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from support import cli
from support.cli import Json


@dataclass
class Watch:
    root: Path
    state: Path

    def _command(self) -> list[object]:
        return ["watch", self.root, "--state", self.state, "--min-files", "4"]

    def once(self, *flags: object, status: int | None = 0) -> Json:
        return cli.report(*self._command(), "--once", *flags, status=status)

    def running(self, *flags: object) -> AbstractContextManager[cli.Background]:
        return cli.background(*self._command(), "--interval", "50ms", *flags)

    def report(self, *args: object, status: int = 0) -> Json:
        return cli.report(*args, "--state", self.state, status=status)

    def text(self, *args: object, status: int = 0) -> str:
        done = cli.run(*args, "--state", self.state, status=status)
        return done.stdout + done.stderr

    def put_rules(self, text: str) -> None:
        self.state.mkdir(exist_ok=True)
        (self.state / "rules.toml").write_text(text)

    def tables(self) -> dict[str, Json]:
        """The entries of `dredger status`, by the name of each table's folder."""
        return {Path(entry["table"]).name: entry for entry in self.report("status")["tables"]}
