"""The public interface reproduces its stored results."""

import json

import numpy as np
import pytest
from snapshot_cases import SNAPSHOT_PATH, flatten_values, list_cases

CASES = list_cases()
SNAPSHOTS = json.loads(SNAPSHOT_PATH.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", CASES)
def test_result_matches_snapshot(name):
    actual = flatten_values(CASES[name]())
    np.testing.assert_allclose(actual, SNAPSHOTS[name], rtol=1e-4, atol=1e-5)
