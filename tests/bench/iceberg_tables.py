"""The benchmark's Iceberg tables, all of format 2. Call `make_importable` before importing this."""

import os
import struct
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.io import pyarrow as arrow_io
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import BooleanType, DoubleType, FloatType, LongType, NestedField, StringType, TimestamptzType

from bench.big_log import DEAD_FILES_PER_PARTITION, FILES_PER_PARTITION, WRITTEN_SECONDS
from bench.iceberg_writer import BLOCK_BYTES, MANIFEST_BYTES, File, Writer
from bench.make_tables import EPOCH_MICROS
from support.cli import Json

PROPERTIES = {"write.parquet.compression-codec": "zstd", "write.metadata.metrics.default": "full"}
BIG_COLUMNS = {
    "shard": LongType(),
    "id": LongType(),
    "ts": TimestamptzType(),
    "user_id": LongType(),
    "latency_ms": LongType(),
    "amount": DoubleType(),
    "score": DoubleType(),
    "kind": StringType(),
    "page": StringType(),
    "session": StringType(),
}
# Far more than fit in a block of a manifest, so that compression gains nothing from their repeating.
SETS_OF_METRICS = 10_000


def _read(path: Path) -> pa.Table:
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()


def _schema_of(path: Path) -> Schema:
    # INT96 is read without its time zone.
    zoned = [
        field.with_type(pa.timestamp("us", "UTC")) if pa.types.is_timestamp(field.type) else field
        for field in _read(path).schema
    ]
    return assign_fresh_schema_ids(Catalog._convert_schema_if_needed(pa.schema(zoned)))


def write_like(folder: Path, location: Path, delta: Path) -> None:
    """Write the rows of an unpartitioned Delta table of make_tables.py or make_real_tables.py as Iceberg.

    - Each Parquet file is written again with the same rows and columns, by pyarrow with Snappy as before. It gains
      field ids, and INT96 times become INT64, as Iceberg requires. Booleans are PLAIN, as Java writes them, since
      Iceberg's vectorised reader in Spark refuses pyarrow's RLE.
    - The table has the schema of the last file from the start, so a column that earlier files lack is null in them.
    - Each file is one commit, ten seconds after the last, and no snapshot has expired. Manifests are merged as by
      Java's `newAppend` with its defaults: the hundredth sets off a merge, into manifests of up to 8 MiB. So 4,000
      commits leave 40 live manifests, and 1,000 leave 10. Those of older snapshots, and every manifest list, are there.
    - An entry has the size, value count and null count of every leaf column, the NaN count of floating ones, and
      untruncated bounds for all that are outside lists and maps. They are taken from the file's footer.
    - Of the metadata files, there are the last and the 100 that its log names, as if orphans had been removed.
    """
    parts = sorted(delta.glob("*.parquet"))
    schema = _schema_of(parts[-1])
    with_ids = arrow_io.schema_to_pyarrow(schema)
    ids = arrow_io.parquet_path_to_id_mapping(schema)
    plan = arrow_io.compute_statistics_plan(schema, PROPERTIES)
    # PyIceberg keeps no bounds inside structs, where Java does.
    for path, key in ids.items():
        if ".list." not in path and ".key_value." not in path:
            plan[key] = replace(plan[key], mode=arrow_io.MetricsMode(arrow_io.MetricModeTypes.FULL))
    plain = {path: "PLAIN" for path, key in ids.items() if isinstance(plan[key].iceberg_type, BooleanType)}
    encodings = {"column_encoding": plain, "use_dictionary": list(ids.keys() - plain)} if plain else {}
    # The generators make no NaN.
    no_nans = {key: 0 for key in plan if isinstance(plan[key].iceberg_type, FloatType | DoubleType)}

    writer = Writer(folder, location, schema, PartitionSpec(), PROPERTIES)
    (folder / "data").mkdir()
    for part in parts:
        rows, copy = _read(part), folder / "data" / part.name
        rows = rows.cast(pa.schema([with_ids.field(name) for name in rows.column_names]))
        pq.write_table(rows, copy, compression="snappy", store_decimal_as_integer=True, store_schema=False, **encodings)
        found = arrow_io.data_file_statistics_from_parquet_metadata(pq.read_metadata(copy), plan, ids)
        size = copy.stat().st_size
        metrics = {**found.to_serialized_dict(), "nan_value_counts": no_nans, "file_size_in_bytes": size}
        writer.merging_append([writer.file(part.name, {}, writer.metrics(metrics), len(rows), size)])
    writer.finish()


def big_name(partition: int, number: int) -> str:
    return f"shard={partition}/00000-0-{uuid.uuid5(uuid.NAMESPACE_OID, f'{partition}/{number}')}-00001.parquet"


def _places(partitions: int, numbers: range) -> Iterator[tuple[int, str]]:
    return ((partition, big_name(partition, number)) for number in numbers for partition in range(partitions))


def dead_files(partitions: int) -> Iterator[tuple[int, str]]:
    """The partition and the name of each."""
    return _places(partitions, range(FILES_PER_PARTITION, FILES_PER_PARTITION + DEAD_FILES_PER_PARTITION))


def touch_old(path: Path) -> None:
    path.touch()
    os.utime(path, (WRITTEN_SECONDS, WRITTEN_SECONDS))


def _made_up_metrics(random: Random) -> Json:
    """Every column has counts, and all but the partition's have bounds."""
    rows, kinds = random.randrange(500, 1_500), dict(enumerate(BIG_COLUMNS.values(), 1))
    sizes = {key: random.randrange(1_000, 4_000) for key in kinds}

    def bounds(kind: object) -> list[bytes]:
        if isinstance(kind, StringType):
            return sorted(f"value-{random.randrange(10**6):06}".encode() for _ in range(2))
        if isinstance(kind, DoubleType):
            return [struct.pack("<d", value) for value in sorted(random.randrange(10**5) / 100 for _ in range(2))]
        low = random.randrange(10**9) + (EPOCH_MICROS if isinstance(kind, TimestamptzType) else 0)
        return [struct.pack("<q", value) for value in (low, low + random.randrange(10**6))]

    ranges = {key: bounds(kind) for key, kind in kinds.items() if key != 1}
    return {
        "record_count": rows,
        "file_size_in_bytes": sum(sizes.values()) + 2_000,
        "column_sizes": sizes,
        "value_counts": dict.fromkeys(kinds, rows),
        "null_value_counts": dict.fromkeys(kinds, 0),
        "nan_value_counts": {key: 0 for key, kind in kinds.items() if isinstance(kind, DoubleType)},
        "lower_bounds": {key: low for key, (low, _) in ranges.items()},
        "upper_bounds": {key: high for key, (_, high) in ranges.items()},
        "split_offsets": [4],
    }


def write_big(folder: Path, location: Path, partitions: int) -> None:
    """Write a table of 100 live files in each partition, and 10 dead ones. Only its metadata is real.

    - The entries have made-up metrics for 10 columns. The live files are there, but empty. The dead ones are left for
      the caller to make, since each vacuum deletes them.
    - Each append adds one manifest of about 8 MiB, whose files are dealt to all partitions in turn. So no manifest can
      be skipped for any partition, which is the harder case for a planner.
    - The dead files are appended first. A delete removes them, just before the last append.
    - Everything is years old, so the default retention expires every snapshot but the last.
    """
    schema = Schema(*(NestedField(key, name, kind) for key, (name, kind) in enumerate(BIG_COLUMNS.items(), 1)))
    spec = PartitionSpec(PartitionField(1, 1000, IdentityTransform(), "shard"))
    writer, random = Writer(folder, location, schema, spec, PROPERTIES), Random(17)
    low, high = struct.pack("<q", 0), struct.pack("<q", partitions - 1)
    writer.partitions = [{"contains_null": False, "contains_nan": False, "lower_bound": low, "upper_bound": high}]
    made_up = (_made_up_metrics(random) for _ in range(SETS_OF_METRICS))
    metrics = cycle((writer.metrics(each), each["record_count"], each["file_size_in_bytes"]) for each in made_up)

    def files(places: Iterator[tuple[int, str]], count: int) -> list[File]:
        return [writer.file(name, {"shard": shard}, *next(metrics)) for shard, name in islice(places, count)]

    sample = files(dead_files(partitions), BLOCK_BYTES // 500)
    per_manifest = MANIFEST_BYTES * len(sample) // len(zlib.compress(b"".join(file.encoded for file in sample)))

    def append(added: list[File]) -> None:
        # Nothing merges these, so their entries need not be held.
        writer.commit([replace(writer.manifest(added), files=[]), *writer.manifests], added)

    dead, places = [], dead_files(partitions)
    while added := files(places, per_manifest):
        append(added)
        dead.append(added)
    places = _places(partitions, range(FILES_PER_PARTITION))
    for _ in range((partitions * FILES_PER_PARTITION - 1) // per_manifest):
        append(files(places, per_manifest))
    live, removals = writer.manifests[: -len(dead)], [writer.manifest(each, removes=True) for each in dead]
    writer.commit([*live, *removals], [file for each in dead for file in each], removes=True)
    # The next commit drops the manifests that have no live file.
    writer.manifests = live
    append(files(places, per_manifest))
    writer.finish()

    for file in writer.folder.iterdir():
        touch_old(file)
    for partition in range(partitions):
        first, *others = (folder / "data" / big_name(partition, number) for number in range(FILES_PER_PARTITION))
        first.parent.mkdir(parents=True)
        touch_old(first)
        for other in others:
            os.link(first, other)
