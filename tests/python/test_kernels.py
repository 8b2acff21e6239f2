"""The tuned kernels on every target that this machine runs, against PyTorch in float64."""

import math

import pytest
import torch
import torch.nn.functional as F

import supple
from host import TARGETS, fenced

on_each_target = pytest.mark.parametrize("target", TARGETS)


def widened(value):
    return value.double() if value.is_floating_point() else value


def relative_error(got, want):
    """The largest error, as a share of the root mean square of the right values."""
    assert got.shape == want.shape
    if not want.any():
        return float(got.abs().sum())
    return float((got - want).abs().max() / want.square().mean().sqrt())


def check(function, weights, requests, target, limit=1e-5):
    """`function` takes a request's tensors and then the weights, which are compiled in."""
    module = supple.compile(lambda *x: function(*x, *weights), requests[0], target=target)
    for request in requests:
        want = function(*map(widened, request), *map(widened, weights))
        error = relative_error(module(*map(fenced, request)), want)
        assert error < limit, [list(tensor.shape) for tensor in request]


@on_each_target
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.mT.contiguous(),
        lambda x: x.permute(2, 0, 1) * 2 + x.flip(1).permute(2, 0, 1),
        lambda x: F.pad(x, (1, 2, 3, 0), value=7.0).mT - x.sum(),
    ],
)
def test_transposes_are_exact(function, target):
    module = supple.compile(function, (torch.randn(2, 5, 7),), target=target)
    for shape in [(2, 1, 1), (1, 16, 32), (3, 17, 15), (2, 300, 33), (1, 2, 600), (2, 0, 4)]:
        x = torch.randint(-99, 99, shape).float()
        assert torch.equal(module(fenced(x)), function(x))


@on_each_target
@pytest.mark.parametrize(
    ("depth", "columns"),
    [(1, 1), (3, 7), (16, 16), (33, 17), (64, 65), (100, 80), (7, 1000), (5000, 50), (9001, 3)],
)
def test_matmul_with_fixed_weights(depth, columns, target):
    weights = torch.randn(columns, depth), torch.randn(columns)
    requests = [(torch.randn(rows, depth),) for rows in (5, 0, 1, 6, 11, 61, 300)]
    check(lambda x, w, b: F.linear(x, w, b).relu() + 1, weights, requests, target, 5e-5)


@on_each_target
@pytest.mark.parametrize("transposes", [False, True])
def test_matmul_of_two_inputs(transposes, target):
    sizes = [(2, 5, 7, 9), (1, 1, 1, 1), (3, 4, 0, 5), (0, 4, 3, 5), (2, 0, 3, 5), (2, 4, 3, 0)]
    sizes += [(3, 33, 65, 129), (1, 7, 4500, 70), (1, 260, 9, 2)]
    requests = [(torch.randn(b, m, k), torch.randn(b, k, n)) for b, m, k, n in sizes]
    if transposes:
        requests = [(x.mT.contiguous(), y.mT.contiguous()) for x, y in requests]
    check(lambda x, y: x.mT @ y.mT if transposes else x @ y, (), requests, target, 2e-5)


@on_each_target
@pytest.mark.parametrize("columns", [5, 24, 40])
def test_products_of_constants(columns, target):
    """These are computed while compiling, on this machine, whatever the target."""
    weights = torch.randn(1, 4, 9), torch.randn(9, columns), torch.randn(columns, 4, 9)
    requests = [(torch.randn(4, columns),)]
    check(lambda x, a, b, c: x + a @ b + F.conv1d(a, c).mT, weights, requests, target)


# The input's channels, the shape of the weights, and the options.
CONVOLUTIONS = [
    (1, (1, 1, 1), {}),
    (5, (7, 5, 4), dict(stride=3, padding=2, dilation=2)),
    (40, (40, 1, 5), dict(padding=4, groups=40)),
    (3, (64, 3, 7, 7), dict(stride=2, padding=3)),
    (1, (6, 1, 5, 5), dict(padding=2)),
    (16, (33, 16, 1, 1), {}),
    (24, (10, 24, 1, 1), dict(stride=2, padding=1)),
    (20, (19, 20, 3, 3), dict(padding=1)),
    (18, (70, 18, 2, 3), dict(stride=(1, 2), padding=(3, 2), dilation=(3, 2))),
    (17, (8, 17, 4, 2), dict(padding="same")),
    (12, (18, 4, 3, 3), dict(padding=1, groups=3)),
    (64, (42, 32, 3, 3), dict(stride=2, padding=1, groups=2)),
    (19, (19, 1, 3, 3), dict(padding=1, groups=19)),
    (96, (96, 1, 5, 5), dict(stride=2, padding=2, groups=96)),
    (8, (8, 1, 3, 7), dict(padding=(2, 9), dilation=(2, 3), groups=8)),
    (6, (12, 1, 3, 3), dict(padding=1, groups=6)),
    (600, (50, 600, 3, 3), dict(stride=2, padding=1)),
    (2500, (65, 2500, 1, 2), dict(padding=(0, 1))),
    (2, (5, 2, 3, 3, 3), dict(padding=1)),
    (18, (20, 18, 2, 3, 1), dict(stride=(2, 1, 2), padding=(1, 1, 0))),
    (10, (10, 1, 3, 3, 3), dict(stride=(1, 2, 1), padding=1, groups=10)),
]


@on_each_target
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("fixed_weights", [True, False])
@pytest.mark.parametrize(("channels", "shape", "options"), CONVOLUTIONS, ids=str)
def test_convolution(channels, shape, options, fixed_weights, target):
    rank = len(shape) - 2
    convolve = getattr(F, f"conv{rank}d")
    weights = torch.randn(shape), torch.randn(shape[0])
    sizes = [(2, 9, 8, 4), (1, 3, 1, 1), (0, 4, 4, 4), (3, 14, 23, 3)]
    requests = [(torch.randn(batch, channels, *space[:rank]),) for batch, *space in sizes]
    if not fixed_weights:
        requests, weights = [(*request, *weights) for request in requests], ()
    check(lambda x, w, b: convolve(x, w, b, **options), weights, requests, target, 2e-5)


@on_each_target
@pytest.mark.parametrize(
    ("channels", "filters", "padding"),
    [(32, 32, 1), (33, 47, 0), (64, 64, 1), (40, 130, 2), (128, 96, (0, 1)), (256, 256, 1)],
)
def test_winograd(channels, filters, padding, target):
    weights = torch.randn(filters, channels, 3, 3), torch.randn(filters)
    sizes = [(2, 12, 12), (1, 3, 3), (0, 8, 8), (1, 7, 9), (5, 5, 6), (1, 29, 18), (1, 3, 70)]
    requests = [(torch.randn(n, channels, h, w),) for n, h, w in sizes]
    check(lambda x, w, b: F.conv2d(x, w, b, 1, padding), weights, requests, target, 3e-5)


@on_each_target
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e37])
def test_winograd_keeps_extreme_values_in_their_place(value, target):
    weights, x = torch.randn(48, 32, 3, 3), torch.randn(2, 32, 13, 14)
    module = supple.compile(lambda x: F.conv2d(x, weights, padding=1), x, target=target)
    x[0, 3, 5, 6] = x[1, 31, 12, 0] = value
    got, want = module(x), F.conv2d(x.double(), weights.double(), padding=1).float()
    assert torch.equal(got.isnan(), want.isnan())
    assert torch.equal(got.isposinf(), want.isposinf())
    assert torch.equal(got.isneginf(), want.isneginf())
    if not math.isfinite(value):
        torch.testing.assert_close(got, want, rtol=0, atol=5e-4, equal_nan=True)


def attention_requests(depth, value_depth, heads=4, key_heads=4):
    sizes = [(2, 5, 7), (1, 1, 1), (1, 1, 130), (2, 67, 3), (0, 4, 4), (2, 0, 4), (2, 4, 0)]
    return [
        (
            torch.randn(batch, heads, queries, depth),
            torch.randn(batch, key_heads, keys, depth),
            torch.randn(batch, key_heads, keys, value_depth),
        )
        for batch, queries, keys in [*sizes, (1, 125, 121)]
    ]


@on_each_target
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("depth", "value_depth"), [(1, 1), (7, 19), (32, 32), (64, 5), (80, 130)])
def test_attention(depth, value_depth, is_causal, target):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)

    check(attend, (), attention_requests(depth, value_depth), target)


@on_each_target
@pytest.mark.parametrize("key_heads", [1, 2])
def test_attention_with_grouped_heads(key_heads, target):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, scale=0.3, enable_gqa=True)

    check(attend, (), attention_requests(16, 16, 6, key_heads), target)


@on_each_target
@pytest.mark.parametrize("kind", ["bool", "additive", "padding"])
def test_attention_with_masks_and_fully_masked_rows(kind, target):
    def mask(q, k):
        visible = torch.rand(len(q), 1, 1 if kind == "padding" else q.size(2), k.size(2)) < 0.7
        visible[:1, :, :1] = False
        visible[:, :, -1:, :100] = False
        return (
            torch.randn(visible.shape).where(visible, -math.inf) if kind == "additive" else visible
        )

    requests = [(q, k, v, mask(q, k)) for q, k, v in attention_requests(24, 24)]
    check(F.scaled_dot_product_attention, (), requests, target)


@on_each_target
def test_attention_written_by_hand_keeps_its_nan(target):
    def attend(q, k, v, mask):
        return (q @ k.mT / 4 + mask).softmax(-1) @ v

    q, k, v = attention_requests(16, 16)[0]
    mask = torch.zeros(5, 7)
    mask[1], mask[2, :3] = -math.inf, -math.inf
    module = supple.compile(attend, (q, k, v, mask), target=target)
    assert "attention" in module.explain()
    torch.testing.assert_close(module(q, k, v, mask), attend(q, k, v, mask), equal_nan=True)


class EveryKernel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Conv2d(3, 32, 3, 2)
        self.winograd = torch.nn.Conv2d(32, 48, 3, padding=1)
        self.depthwise = torch.nn.Conv2d(48, 48, 3, padding=1, groups=48)
        self.linear = torch.nn.Linear(48, 96)

    def forward(self, x):
        x = self.depthwise(self.winograd(self.stem(x).relu()))
        x = F.gelu(self.linear(F.max_pool2d(x, 2).flatten(2).mT))
        x = F.layer_norm(F.scaled_dot_product_attention(x, x, x), [96])
        return x.softmax(1), x.sum((0, 1)), x.mean()


@on_each_target
def test_bits_depend_on_neither_the_run_nor_the_threads(target):
    model, x = EveryKernel().eval(), torch.randn(3, 3, 90, 70)
    one, two = (supple.compile(model, x, target=target, threads=count) for count in (1, 2))
    want = one(x)
    torch.testing.assert_close(want, model(x), rtol=1e-4, atol=1e-4)
    for module in (one, two, two, two):
        torch.testing.assert_close(module(x), want, rtol=0, atol=0)


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
def test_any_machine_compiles_for_any_target(target):
    x = torch.randn(1, 3, 20, 20)
    module = supple.compile(EveryKernel().eval(), x, target=target)
    assert f"for {target}" in module.explain()
    if target not in TARGETS:
        with pytest.raises(supple.Error, match=target):
            module(x)


def units_in_the_last_place(got, want):
    exponent = want.abs().clamp(min=2.0**-126).log2().floor()
    return float(((got - want).abs() / torch.exp2(exponent - 23)).max())


@on_each_target
@pytest.mark.parametrize(
    ("name", "limit"),
    dict(
        exp=1.5, expm1=4, log=3, log1p=4, tanh=6, erf=6, sin=1, cos=1, sqrt=0.5, sigmoid=3
    ).items(),
)
def test_math_function(name, limit, target):
    function = getattr(torch, name)
    every_magnitude = torch.arange(-(2**31), 2**31, 8191).int().view(torch.float32)
    special = [0, math.inf, math.nan, 1, 1e-45, 2.0**-126, 3.4e38, 88.72, 88.73, 103.9, 104.1]
    x = torch.cat([every_magnitude, torch.linspace(0, 10, 200_001), torch.tensor(special)])
    x = torch.cat([x, -x])
    if name == "sigmoid":
        x = x[~(x < -87)]  # Beyond this, PyTorch too gives 0 for a subnormal result.
    got, want = supple.compile(lambda x: function(x), x, target=target)(x), function(x.double())
    finite = want.float().isfinite()
    assert units_in_the_last_place(got[finite], want[finite]) <= limit
    torch.testing.assert_close(got[~finite], want[~finite].float(), equal_nan=True)
    assert torch.equal(got[want == 0].signbit(), want[want == 0].signbit())


@on_each_target
def test_long_sums_stay_accurate(target):
    requests = [(torch.rand(rows, columns),) for rows, columns in [(2, 3_000_000), (500_000, 3)]]
    for function in (torch.sum, lambda x: x.sum(0), lambda x: x.sum(1)):
        check(function, (), requests, target, 2e-6)


@on_each_target
@pytest.mark.parametrize("width", [2, 3, 4, 5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.uint8, torch.bfloat16])
def test_short_rows(dtype, width, target):
    def function(x, y):
        x = x[:, : x.shape[1] // width * width].reshape(len(x), -1, width)
        y = y[:, : x.shape[1]]
        return (
            x.flip(2) + y[..., None],
            torch.stack([y + i for i in range(width)], 2),
            y.repeat_interleave(width, 1),
            x.amax(2),
            (x > 4).sum(1),
        )

    def inputs(count):
        return [torch.randint(9, (2, n)).to(dtype) for n in (count * width, count)]

    shapes = ({1: width * torch.export.Dim("n")}, {1: torch.export.Dim.DYNAMIC})
    module = supple.compile(function, inputs(4), dynamic_shapes=shapes, target=target)
    for count in (1, 15, 16, 17, 4101):
        request = inputs(count)
        torch.testing.assert_close(module(*map(fenced, request)), function(*request))


def test_a_bias_is_added_before_rounding_to_16_bits():
    weights, bias = torch.tensor([[1.0, 2.0**-9]]).bfloat16(), -torch.ones(1).bfloat16()
    x = torch.ones(3, 2).bfloat16()
    assert supple.compile(lambda x: F.linear(x, weights, bias))(x).tolist() == [[2.0**-9]] * 3
