"""Every public table is maintained on Azurite, and outside readers see no difference."""

import pytest

from support import cli, log
from support.corpus import INDEX, MAINTAINED, writable_copy
from support.marks import extended_except
from support.readers import assert_same_rows, delta_rs_rows, duckdb_rows

# Odd keys, and files besides data and commits: what a store can get wrong.
TELLING = [
    "data-reader-escaped-chars",
    "deltatbl-special-chars-in-partition-column",
    "dv-partitioned-with-checkpoint",
    "multi-part-checkpoint",
    "v2-json-sidecars-struct-stats-only",
]


@pytest.mark.parametrize("name", extended_except(MAINTAINED, TELLING))
def test_maintain(azurite, name, tmp_path):
    source = writable_copy(name, tmp_path)
    log.make_checkpoint_due(source)
    table = (azurite.new_bucket() / name).upload(source)
    replaced = {str(log.data_path(source, file).relative_to(source)) for file in log.live_files(source)}

    done = cli.report("maintain", table, "--all", "--verify", *cli.NO_RETENTION, env=azurite.variables())

    assert done["compact"]["outcome"] == "committed"
    assert done["log"]["checkpoint"] == done["compact"]["version"]
    assert done["vacuum"]["cross_checked"], done["vacuum"]["warnings"]
    assert not replaced & table.etags().keys()
    if "QueryBuilder" in INDEX[name]["readers_ok"]:
        assert_same_rows(delta_rs_rows(str(table), storage_options=azurite.variables()), delta_rs_rows(source))
    else:
        assert_same_rows(duckdb_rows(table.download(tmp_path / "after")), duckdb_rows(source))
