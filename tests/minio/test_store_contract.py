"""The contract that every store keeps, on a bucket."""

import pytest

from support.store_contract import assert_keeps_the_store_contract


# It may have to compile the tests first.
@pytest.mark.timeout(1800)
def test_a_bucket_keeps_the_store_contract(server, bucket):
    assert_keeps_the_store_contract(bucket / "contract", server.variables())
