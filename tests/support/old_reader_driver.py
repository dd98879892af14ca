"""Runs in the environment of one release of delta-rs, and answers the requests of `old_readers`.

A request is a pickled function name and its arguments. A reply is a pickled error message or None, and a result.
Rows travel in Arrow's stream format, which does not depend on the release of pyarrow.
"""

import os
import pickle
import sys
import warnings
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def _stream(data: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, data.schema) as writer:
        writer.write_table(data)
    return bytes(sink.getvalue())


def query(table: str) -> bytes:
    result: Any = QueryBuilder().register("t", DeltaTable(table)).execute("select * from t")
    if hasattr(result, "read_all"):
        return _stream(pa.table(result.read_all()))
    batches = result.fetchall()
    return _stream(pa.Table.from_batches(batches) if batches else pa.table({}))


def scan(table: str, filters: Any) -> bytes:
    return _stream(DeltaTable(table).to_pyarrow_table(filters=filters))


def delete(table: str, where: str) -> None:
    DeltaTable(table).delete(where)


def main() -> None:
    warnings.simplefilter("ignore")
    # Whatever a library prints must not land among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            name, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply: tuple[str | None, object]
        try:
            reply = (None, globals()[name](*arguments))
        except KeyboardInterrupt:
            return
        # A panic in Rust is no Exception.
        except BaseException as error:
            reply = (f"{type(error).__name__}: {error}", None)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
