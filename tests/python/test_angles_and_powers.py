"""sin, cos and pow against float64, over the whole range of float32."""

import itertools
import math

import pytest
import torch

import supple

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 1e-45, 3e38, -3e38, 2.0**24 - 1]
SPECIAL += [math.inf, -math.inf, math.nan]


def any_floats(count):
    return torch.randint(-(2**31), 2**31, (count,), dtype=torch.int32).view(torch.float32)


def assert_within_ulps(got, exact, ulps):
    want = exact.float()
    ordinary = want.isfinite() & (want != 0)
    torch.testing.assert_close(
        got[want.isnan() | want.isinf()], want[~want.isfinite()], equal_nan=True
    )
    assert torch.equal(got[~want.isnan()].signbit(), want[~want.isnan()].signbit())
    assert (got[want == 0].abs() <= 2.0**-149).all()
    unit = (2.0 ** (exact.abs().log2().floor() - 23)).clamp(min=2.0**-149)
    assert ((got - exact).abs() / unit)[ordinary].max() <= ulps


@pytest.mark.parametrize("function", [torch.sin, torch.cos])
def test_angles_of_any_size(function):
    near_zeros = (torch.arange(200_000, dtype=torch.float64) * (math.pi / 2)).float()
    x = torch.cat([any_floats(500_000), near_zeros, torch.randn(100_000), torch.tensor(SPECIAL)])
    assert_within_ulps(supple.compile(function, (x,))(x), function(x.double()), 1)


def test_powers():
    corners = torch.tensor(list(itertools.product(SPECIAL, SPECIAL))).T
    x = torch.cat(
        [corners[0], any_floats(200_000), torch.randn(200_000) * 3, 1 + torch.randn(1000) / 1e4]
    )
    y = torch.cat(
        [
            corners[1],
            torch.randn(200_000),
            (torch.randn(200_000) * 9).round(),
            torch.randn(1000) * 1e5,
        ]
    )
    assert_within_ulps(supple.compile(torch.pow, (x, y))(x, y), x.double() ** y.double(), 2)
