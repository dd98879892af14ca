"""A small Iceberg table that PyIceberg writes in a folder, as a Hadoop catalog lays it out. It needs no server."""

from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from support.iceberg_tools import make_importable


def _publish(folder: Path, metadata: Any) -> str:
    hint = folder / "metadata" / "version-hint.text"
    hint.parent.mkdir(parents=True, exist_ok=True)
    version = int(hint.read_text()) + 1 if hint.exists() else 1
    path = hint.with_name(f"v{version}.metadata.json")
    path.write_text(metadata.model_dump_json())
    hint.write_text(str(version))
    return str(path)


def create(folder: Path, schema: pa.Schema, properties: Mapping[str, str] | None = None) -> Any:
    """PyIceberg's handle on it. It does not see what others commit."""
    make_importable()
    from pyiceberg.catalog import Catalog
    from pyiceberg.io.pyarrow import PyArrowFileIO
    from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
    from pyiceberg.table import CommitTableResponse, Table
    from pyiceberg.table.metadata import new_table_metadata
    from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
    from pyiceberg.table.update import update_table_metadata

    def commit_table(table: Any, _: Any, updates: Any) -> Any:
        changed = update_table_metadata(table.metadata, updates, metadata_location=table.metadata_location)
        return CommitTableResponse(metadata=changed, metadata_location=_publish(folder, changed))

    columns = Catalog._convert_schema_if_needed(schema)
    layout = UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER
    metadata = new_table_metadata(columns, *layout, str(folder), dict(properties or {}))
    catalog = SimpleNamespace(commit_table=commit_table, _delete_old_metadata=lambda *_: None)
    return Table(("db", folder.name), metadata, _publish(folder, metadata), PyArrowFileIO(), catalog)


def ids(folder: Path) -> list[int]:
    """The column `id` of the current version, as PyIceberg reads it."""
    make_importable()
    from pyiceberg.table import StaticTable

    version = int((folder / "metadata" / "version-hint.text").read_text())
    table = StaticTable.from_metadata(str(folder / "metadata" / f"v{version}.metadata.json"))
    return sorted(table.scan().to_arrow()["id"].to_pylist())
