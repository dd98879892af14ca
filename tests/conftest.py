import pytest

from support.net import isolate_from_clouds

pytest.register_assert_rewrite("support.stack", "support.statistics")
isolate_from_clouds()
