"""Files that released versions saved. Add one for each format version, and never rewrite one."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import supple
from host import TARGETS

FOLDER = Path(__file__).parents[1] / "formats"
TABLE = torch.arange(40.0).reshape(10, 4).sin()


def model(ids, scale):
    """The source of every file. Each has a variant for one id, and one for any other count."""
    rows = TABLE[ids] @ TABLE.T * scale
    return {"rows": rows.softmax(1) if len(ids) != 1 else rows.double().cos(), "count": len(ids)}


@pytest.mark.parametrize("version", [1])
def test_a_released_file_opens_and_runs(version):
    target = "avx2" if "avx2" in TARGETS else "neon"
    module = supple.load(FOLDER / f"version-{version}-{target}.supple")
    for ids in [torch.tensor([3, -1, 0]), torch.tensor([7]), torch.arange(0)]:
        assert_close(module(ids, scale=0.5), model(ids, 0.5), rtol=1e-5, atol=1e-6)
    with pytest.raises(supple.InputError, match="index 10 is out of range"):
        module(torch.tensor([10, 1]), 1.0)
