"""Sort, top-k, unique and NMS at sizes that reach each method and both threads."""

import pytest
import torch
from torch.testing import assert_close
from torchvision.ops import batched_nms, nms

import supple
from host import fenced

SHAPES = [(3, 64), (3, 65), (700, 9), (1, 3000), (40, 1500), (1, 70_001)]


def with_ties(shape, dtype):
    return (torch.randn(shape) * 300).round().to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16, torch.int64])
def test_sort_is_stable(dtype):
    def both_ways(x):
        return *x.sort(stable=True), *x.sort(stable=True, descending=True)

    module = supple.compile(both_ways)
    for shape in SHAPES:
        x = with_ties(shape, dtype)
        assert_close(module(fenced(x)), both_ways(x), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize("order", ["random", "rising", "equal"])
def test_top_k_takes_the_first_of_a_stable_sort(order, dtype):
    module = supple.compile(lambda x, k: x.topk(k))
    before = supple.stats().compilations
    for shape in SHAPES:
        x = with_ties(shape, dtype) * (order != "equal")
        x = x.sort().values if order == "rising" else x
        values, positions = x.sort(stable=True, descending=True)
        for k in (0, 1, 5, shape[1] // 40, shape[1] // 2, shape[1]):
            assert_close(tuple(module(fenced(x), k)), (values[:, :k], positions[:, :k]))
    assert supple.stats().compilations == before + 1
    with pytest.raises(supple.InputError, match="top 4 of a dimension of size 3"):
        module(torch.ones(2, 3, dtype=dtype), 4)


def test_unique():
    def distinct(x):
        return x.unique(return_inverse=True, return_counts=True)

    x = torch.randint(-9000, 9000, (100_003,))
    assert_close(supple.compile(distinct, x[:5])(x), distinct(x))


def boxes(count):
    # Whole numbers put many overlaps exactly at the threshold.
    corner = torch.randint(200, (count, 2)).float()
    return torch.cat([corner, corner + torch.randint(0, 40, (count, 2))], 1)


@pytest.mark.parametrize("threshold", [0.0, 0.2, 0.5])
def test_nms(threshold):
    module = supple.compile(lambda b, s: nms(b, s, threshold))
    for count in (5, 0, 1, 127, 129, 5000):
        inputs = boxes(count), torch.rand(count).round(decimals=2)
        assert torch.equal(module(*map(fenced, inputs)), nms(*inputs, threshold))


def test_batched_nms():
    module = supple.compile(lambda b, s, classes: batched_nms(b, s, classes, 0.4))
    for count in (50, 0, 3000):
        inputs = boxes(count), torch.randperm(count).float(), torch.randint(7, (count,))
        assert torch.equal(module(*inputs), batched_nms(*inputs, 0.4))
