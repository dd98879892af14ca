"""A commit of ours can fail a running MERGE, so automatic runs keep away from tables that have them."""

import pytest

from spark.cases import Case, build, name_of
from support import cli, log
from support.net import wait_until
from support.spark import SparkError

MERGES = 6


@pytest.mark.extended
def test_watch_backs_off_from_a_table_with_merges(spark, tmp_path):
    merged, appended = tmp_path / "merged", tmp_path / "appended"
    for table in (merged, appended):
        build(spark, Case(), table)
    ids, lost = list(range(40)), 0

    def merge(new):
        spark.sql(
            f"merge into {name_of(merged)} t using (select explode(array(0L, {new}L)) id) s on t.id = s.id"
            " when matched then update set k = k + 1 when not matched then insert (id, k) values (s.id, 0)"
        )
        ids.append(new)

    def append(table, new):
        spark.sql(f"insert into {name_of(table)} (id, k) select id, 0 from range({new}, {new + 2}, 1, 2)")

    merge(100)
    with cli.background("watch", tmp_path, "--interval", "200ms", "--min-files", "2") as watch:
        wait_until(lambda: log.our_versions(appended), "the first compaction")
        for new in range(1000, 1000 + 10 * MERGES, 10):
            append(merged, new + 1)
            ids += [new + 1, new + 2]
            try:
                merge(new)
            except SparkError as error:
                assert "CONCURRENT" in str(error)
                lost += 1
        # Both tables are due again. The one with only appends shows that the ordinary cooldown has passed.
        append(appended, 1000)
        wait_until(lambda: len(log.our_versions(appended)) == 2, "the second compaction", timeout=90)
        assert watch.stop() == 0

    assert len(log.live_files(merged)) >= 2
    assert lost <= len(log.our_versions(merged)) <= 1
    assert sorted(row["id"] for row in spark.sql(f"select id from {name_of(merged)}")) == sorted(ids)
