"""Append one row for each id, under delta-rs's DynamoDB lock: `python dynamodb_writer.py TABLE ID...`.

It prints each id that delta-rs has acknowledged. It runs in an environment of its own, which holds an old delta-rs.
"""

import os
import sys

from arro3.core import Array, DataType, Table
from deltalake import write_deltalake

if __name__ == "__main__":
    table, *ids = sys.argv[1:]
    options = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "DELTA_"))}
    options["AWS_S3_LOCKING_PROVIDER"] = "dynamodb"
    for row in ids:
        rows = Table.from_pydict({"id": Array([int(row)], DataType.int64())})
        write_deltalake(table, rows, mode="append", storage_options=options)
        print(row, flush=True)
