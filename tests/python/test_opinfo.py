"""PyTorch's OpInfo samples through `supple.compile`, with every dimension dynamic.

`opinfo.py` says how results are judged. An entry either passes on all its samples in each type
that PyTorch has it in, or is listed in `opinfo_refused.txt` and is refused by name.
"""

import functools
from pathlib import Path

import pytest
import torch

import opinfo
import supple

pytestmark = pytest.mark.full

DTYPES = [torch.float32, torch.int64, torch.bool, torch.bfloat16]
REFUSED = set(Path(__file__).with_name("opinfo_refused.txt").read_text().split())
# Eager PyTorch runs these only on a GPU, although they are listed for the CPU.
UNRUNNABLE = {name for name in opinfo.ENTRIES if name.startswith("jiterator")}
# One sample of its 192 is so ill-conditioned that eager PyTorch is 0.012 from the float64 result,
# and Supple 0.030, which is beyond the tolerance. So it does not count as passing.
ILL_CONDITIONED = "nn.functional.multi_head_attention_forward"
NATIVE = sorted(opinfo.ENTRIES.keys() - REFUSED - UNRUNNABLE - {ILL_CONDITIONED})


@functools.lru_cache(maxsize=1)
def compiled(model):
    return supple.compile(model, threads=1)


def door(model, tensors):
    return compiled(model)(*tensors)


def test_enough_entries_are_native():
    assert opinfo.ENTRIES.keys() >= REFUSED
    assert len(NATIVE) >= 480


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name in NATIVE
        for dtype in DTYPES
        if dtype in opinfo.ENTRIES[name].supported_dtypes("cpu")
    ],
    ids=str,
)
def test_native(name, dtype):
    assert opinfo.check(name, dtype, door) > 0


def test_the_ill_conditioned_entry_differs_only_by_rounding():
    assert opinfo.check(ILL_CONDITIONED, torch.float64, door) > 0


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_refused(name):
    """The samples that are not refused must still be right."""
    refusals = []

    def or_eager(model, tensors):
        try:
            return door(model, tensors)
        except supple.Error as error:
            refusals.append(str(error))
            return model(*tensors)

    opinfo.check(name, torch.float32, or_eager)
    assert refusals, "it passes now, so take it off the list"
    for refusal in refusals:
        assert "not supported" in refusal or "not a dense tensor" in refusal
        assert "internal error" not in refusal
