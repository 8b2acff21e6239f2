"""Resizing and sampling against eager PyTorch, where rounding and borders decide the result."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import roi_align

import supple

RESIZINGS = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True},
    {"mode": "bicubic"},
    {"mode": "bicubic", "align_corners": True},
    {"mode": "bilinear", "antialias": True},
    {"mode": "bicubic", "antialias": True, "align_corners": True},
    {"mode": "lanczos", "antialias": True},
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("options", RESIZINGS, ids=str)
def test_resizing_rounds_as_eager_does(options, dtype):
    def resize(x, height, width):
        by_factor = F.interpolate(x, scale_factor=(1.05, 2.1), **options)
        return F.interpolate(x, (height, width), **options), by_factor

    rng, before, module = random.Random(0), supple.stats().compilations, supple.compile(resize)
    for _ in range(150):
        most = rng.choice([4, 30, 200])
        sizes = [rng.randint(2, most) for _ in range(4)]
        x = torch.randn(1, 2, *sizes[:2], dtype=dtype)
        torch.testing.assert_close(
            module(x, *sizes[2:]), resize(x, *sizes[2:]), msg=f"at {sizes}: {{}}".format
        )
    assert supple.stats().compilations == before + 1


def test_only_the_nearest_pixel_takes_integers():
    x = torch.randint(256, (1, 3, 5, 6), dtype=torch.uint8)
    assert torch.equal(supple.compile(F.interpolate)(x, 8), F.interpolate(x, 8))
    with pytest.raises(supple.CompileError, match="convert the image to float"):
        supple.compile(F.interpolate)(x, 8, mode="bilinear")


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("rank", "mode"),
    [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")],
)
def test_grid_sample(rank, mode, align_corners):
    def sample(x, grid):
        paddings = ("zeros", "border", "reflection")
        return [F.grid_sample(x, grid, mode, padding, align_corners) for padding in paddings]

    module = supple.compile(sample)
    odd = torch.tensor([math.nan, math.inf, -math.inf, -1, 1, 0, 0.5, -3])
    for batch, channels, side, points in [(2, 3, 5, 9), (1, 1, 1, 4), (1, 17, 8, 7), (2, 2, 3, 0)]:
        x = torch.randn(batch, channels, *range(side, side + rank))
        shape = (batch, *[points] * rank, rank)
        for grid in (torch.rand(shape) * 3 - 1.5, odd[torch.randint(len(odd), shape)]):
            torch.testing.assert_close(module(x, grid), sample(x, grid), equal_nan=True)


def test_sampling_a_volume_is_one_kernel_with_no_index_checks():
    volume = torch.randn(1, 1, 6, 7, 8)
    module = supple.compile(
        lambda points: F.grid_sample(volume, points.view(1, -1, 1, 1, 3), align_corners=True),
        torch.rand(50, 3),
    )
    assert module.explain().count("  kernel ") == 1
    assert "read_size" not in module.explain()


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("rank", [2, 3])
def test_affine_grid(rank, align_corners):
    def grid(theta, x):
        return F.affine_grid(theta, x.shape, align_corners)

    before, module = supple.stats().compilations, supple.compile(grid)
    for shape in [(2, 3, 4, 5, 6), (1, 1, 1, 7, 1), (3, 9, 8, 2, 3)]:
        inputs = torch.randn(shape[0], rank, rank + 1), torch.empty(shape[: rank + 2])
        torch.testing.assert_close(module(*inputs), grid(*inputs))
    assert supple.stats().compilations == before + 1


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [-1, 2])
def test_roi_align(sampling_ratio, aligned):
    def pool(x, boxes):
        return roi_align(x, boxes, (3, 4), 0.25, sampling_ratio, aligned)

    before, module = supple.stats().compilations, supple.compile(pool)
    for shape, count in [((2, 20, 9, 12), 30), ((1, 1, 1, 1), 5), ((3, 5, 20, 7), 0)]:
        corner, size = torch.rand(count, 2) * 60 - 15, torch.rand(count, 2) ** 3 * 70
        boxes = torch.cat([torch.randint(shape[0], (count, 1)), corner, corner + size], 1)
        x = torch.randn(shape)
        torch.testing.assert_close(module(x, boxes), pool(x, boxes))
    assert supple.stats().compilations == before + 1
    with pytest.raises(supple.InputError, match="index 3 is out of range"):
        module(x, torch.tensor([[3.0, 0, 0, 4, 4]]))
