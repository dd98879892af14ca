"""A table's own sort order. The audit checks the rows of each file that claims it, with PyIceberg's transforms."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

from iceberg.audit import assert_sound
from iceberg.readers import pyiceberg_rows
from support.readers import assert_same_rows

COLUMNS = {
    "id": (pa.int64(), lambda n: n),
    "count": (pa.int32(), lambda n: n),
    "price": (pa.decimal128(9, 2), lambda n: Decimal(n) / 100),
    "text": (pa.string(), lambda n: "aé😀"[n % 3] + "aé😀"[n // 3 % 3] + str(n)),
    "blob": (pa.binary(), lambda n: bytes([n % 3 * 100, n % 256])),
    "day": (pa.date32(), lambda n: date(1970, 1, 1) + timedelta(days=n)),
    "ts": (pa.timestamp("us"), lambda n: datetime(1970, 1, 1) + timedelta(minutes=n * abs(n))),
}
SCHEMA = pa.schema([(name, kind) for name, (kind, _) in COLUMNS.items()])
KEYS = [
    *(("bucket[5]", column) for column in ("count", "price", "text", "blob", "day", "ts")),
    *(("truncate[100]", column) for column in ("count", "price")),
    ("truncate[2]", "text"),
    ("truncate[1]", "blob"),
    ("year", "day"),
    ("month", "day"),
    *((transform, "ts") for transform in ("year", "month", "day", "hour")),
]


def sorted_table(lake, *keys):
    """Its values lie on both sides of zero, and a tenth of them are null."""
    table, random = lake.table(batches=0, schema=SCHEMA), Random(17)
    for _ in range(3):
        columns = [
            [None if random.random() < 0.1 else make(random.randint(-900, 900)) for _ in range(200)]
            for _, make in COLUMNS.values()
        ]
        table.writer().append(pa.table(columns, SCHEMA))
    ids = {name: number for number, name in enumerate(COLUMNS, 1)}
    fields = [
        {"transform": transform, "source-id": ids[column], "direction": "desc", "null-order": "nulls-last"}
        for transform, column in keys
    ]
    table.update(
        {"action": "add-sort-order", "sort-order": {"order-id": 1, "fields": fields}},
        {"action": "set-default-sort-order", "sort-order-id": -1},
    )
    return table


@pytest.mark.parametrize("key", KEYS, ids=" of ".join)
def test_rows_that_tie_on_a_transform_follow_the_next_key(lake, key):
    table = sorted_table(lake, key, ("identity", "id"))
    before = table.state()
    rows = pyiceberg_rows(before)
    table.dredger("compact")
    after = table.state()
    assert [file["sort_order_id"] for file in after.data.values()] == [1]
    assert_sound(before, after)
    assert_same_rows(pyiceberg_rows(after), rows)
    assert table.dredger("compact")["outcome"] == "nothing-to-do"


def test_no_skipping_is_promised_of_an_order_that_begins_with_a_bucket(lake):
    plain = sorted_table(lake, ("identity", "count"))
    assert [each["column"] for each in plain.dredger("compact", "--dry-run")["estimate"]["skipping"]] == ["count"]
    lake.client.drop_table(plain.identifier)
    bucketed = sorted_table(lake, ("bucket[5]", "count"))
    assert not bucketed.dredger("compact", "--dry-run")["estimate"].get("skipping")


def test_doctor_shows_the_order_unless_a_setting_replaces_it(lake):
    table = sorted_table(lake, ("day", "ts"), ("identity", "id"))
    sort = {"value": "day(ts) desc,id desc", "source": "the table's sort order"}
    assert table.dredger("doctor", status=None)["settings"]["sort"] == sort
    assert table.dredger("doctor", "--sort", "none", status=None)["settings"]["sort"]["value"] == "none"
