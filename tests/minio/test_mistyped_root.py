"""A root with nothing under it would hide the very clones that it was given for."""

from support import log, tables
from support.cli import report
from support.log import DAY


def test_an_empty_root_is_refused_before_anything_is_deleted(bucket, defaults, tmp_path):
    local, source = tables.small_files(tmp_path / "source", 2), bucket / "source"
    (bucket / "dev/clone").upload(tables.shallow_clone(local, tmp_path / "clone", str(source)))
    (spare,) = tables.append(local, tables.events(1))
    tables.remove(local, log.live_files(local))
    log.age(local, 30 * DAY)
    before = set(source.upload(local).etags())

    for root in ("dve", "dev/*"):
        assert root in report("vacuum", source, "--root", bucket / root, status=1, env=defaults)["error"]
        assert set(source.etags()) == before

    report("vacuum", source, "--root", bucket / "dev", env=defaults)
    assert before - set(source.etags()) == {spare["path"]}
