"""Inference through `torch.compile`, against eager PyTorch."""

import copy
import gc
import logging
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import nms

import supple
from workloads import WORKLOADS


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def strictly(function, dynamic=None, fullgraph=False, **options):
    options = {"fallback": False} | options
    return torch.compile(
        function, backend="supple", dynamic=dynamic, fullgraph=fullgraph, options=options
    )


def capturing(enabled=True):
    return torch._dynamo.config.patch(
        capture_dynamic_output_shape_ops=enabled, capture_scalar_outputs=enabled
    )


def layout(tensors):
    """Each tensor's strides and offset, and the first tensor whose memory it shares."""
    tensors = [t for t in tensors if isinstance(t, torch.Tensor)]
    storages = [t.untyped_storage().data_ptr() for t in tensors]
    return [
        (t.stride(), t.storage_offset(), storages.index(storage), t.requires_grad)
        for t, storage in zip(tensors, storages, strict=True)
    ]


def assert_same(function, compiled, make_inputs):
    """Results, writes to the inputs, version counters, strides and aliasing."""
    outcomes = []
    for run in (compiled, function):
        torch.manual_seed(0)
        inputs = make_inputs()
        results = run(*inputs)
        changed = [t._version > 0 for t in inputs if isinstance(t, torch.Tensor)]
        outcomes.append(((*inputs, *results), changed))
    torch.testing.assert_close(*outcomes)
    assert layout(outcomes[0][0]) == layout(outcomes[1][0])


def small_model():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 2)).eval()


def test_the_entry_point_needs_no_import():
    program = (
        "import sys, torch; assert 'supple' not in sys.modules;"
        "print(torch.compile(lambda x: x * 2, backend='supple')(torch.ones(2)).tolist(),"
        "sys.modules['supple'].stats().compilations)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[2.0, 2.0] 1\n"


@torch.no_grad()
def test_dynamo_tracing_again_compiles_nothing():
    model, before = small_model(), supple.stats().compilations
    compiled = strictly(model)
    for batch in (3, 5, 1, 0, 9):
        x = torch.randn(batch, 4)
        torch.testing.assert_close(compiled(x), model(x))
    assert supple.stats().compilations == before + 1


@pytest.mark.parametrize("tracks_gradients", [False, True])
def test_changed_weights_change_the_result(tracks_gradients):
    model, x = small_model(), torch.randn(3, 4)
    compiled = strictly(model)
    changes = [
        lambda: None,
        lambda: model.load_state_dict(small_model().state_dict()),
        lambda: model[0].weight.data.mul_(2),
        lambda: setattr(model[3].weight, "data", torch.randn(2, 8)),
        lambda: model[1].running_mean.data.add_(1),
    ]
    with torch.set_grad_enabled(tracks_gradients):
        for change in changes:
            change()
            torch.testing.assert_close(compiled(x), model(x))


@torch.no_grad()
def test_frozen_weights_belong_to_their_own_model():
    x = torch.randn(3, 4)
    for _ in range(3):
        model = small_model()
        compiled, want = strictly(model, freeze=True), model(x)
        torch.testing.assert_close(compiled(x), want)
        model[0].weight.data.zero_()
        model[1].running_mean.data.add_(1)
        torch.testing.assert_close(compiled(x), want)
        model.load_state_dict(small_model().state_dict())
        torch.testing.assert_close(compiled(x), model(x))
        del model, compiled
        gc.collect()


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(4))
        self.norm = nn.BatchNorm1d(4)

    def forward(self, x):
        self.total += x.sum(0)
        return self.norm(x) + self.total


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_buffers_are_updated(freeze):
    model = Counter()
    twin = copy.deepcopy(model)
    compiled = strictly(model, freeze=freeze)
    for batch in (3, 5, 4):
        x = torch.randn(batch, 4)
        torch.testing.assert_close(compiled(x), twin(x))
        torch.testing.assert_close(model.state_dict(), twin.state_dict())


def views_of_an_input(x):
    return x.t(), x[1:], x.view(x.shape[0] * x.shape[1]), x, x + 1


def views_of_one_result(x):
    y = x.sin()
    return y[:, ::2], y.t(), *y.split([1, y.shape[0] - 1]), y.sum(0).expand(x.shape)


def written_and_returned(x):
    y = x.mul_(2)[1]
    y += 1
    return y, x, torch.add(x, 1, out=x)


def written_across_a_break(x):
    y = x.cos()
    row, across = y[0], y.t()
    torch._dynamo.graph_break()
    row.add_(1)
    torch._dynamo.graph_break()
    return y * 2, across


def strides_of_results(x):
    image = x.expand(2, 3, *x.shape).contiguous(memory_format=torch.channels_last)
    return x.t() * 2, F.max_pool2d(image, 2), x.t().contiguous(), image.relu().permute(0, 2, 3, 1)


def changed_metadata(x):
    y = x + 1
    y.t_()
    x.unsqueeze_(0)
    return y, y * 2


def sizes_as_results(x):
    y = torch.cat([x, x])
    return y.shape[0] + 1, y.numel() / 2, y.view(y.size()), y.shape[0] > 2


def modes_inside(x):
    with torch.no_grad(), torch.autocast("cpu"):
        y = x.round() @ x.round().t()
    return y, x * 2


@pytest.mark.parametrize(
    "function",
    [
        views_of_an_input,
        views_of_one_result,
        written_and_returned,
        written_across_a_break,
        strides_of_results,
        changed_metadata,
        sizes_as_results,
        modes_inside,
    ],
)
def test_results_are_laid_out_as_in_pytorch(function):
    compiled = strictly(function)
    for shape in [(3, 4), (5, 6), (7, 3)]:
        assert_same(function, compiled, lambda shape=shape: (torch.randn(shape),))


def test_inputs_with_any_strides():
    def function(x):
        x[0] += 1
        return x * 2, x.sum(1)

    compiled = strictly(function)
    for view in (torch.t, lambda x: x[::2, 1:], lambda x: x.t()[1:]):
        assert_same(function, compiled, lambda view=view: (view(torch.randn(6, 5)),))


def test_as_strided_reaches_the_memory_around_an_input():
    def function(x):
        return x.as_strided((2, 2), (1, 3), 1) * 2, (x * 2).as_strided((3,), (2,))

    assert_same(function, strictly(function), lambda: (torch.randn(12)[2:8],))


@pytest.mark.parametrize("tracks_gradients", [False, True])
def test_overlapping_inputs(tracks_gradients):
    weight = torch.ones((), requires_grad=tracks_gradients)

    def function(a, b):
        a.add_(1)
        return ((a + b) * weight,)

    def overlapping():
        base = torch.randn(5)
        return base[:4], base[1:]

    compiled = torch.compile(function, backend="supple")
    assert_same(function, compiled, lambda: (torch.randn(4), torch.randn(4)))
    before = supple.stats().fallbacks
    assert_same(function, compiled, overlapping)
    assert supple.stats().fallbacks > before
    with pytest.raises(supple.InputError, match="shares memory"):
        strict = strictly(function)
        strict(torch.randn(4), torch.randn(4))
        strict(*overlapping())


def test_autograd_notices_a_write_to_what_it_saved():
    x = torch.randn(3)
    loss = (torch.ones(3, requires_grad=True) * x).sum()
    strictly(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dynamic", [None, True])
def test_numbers_as_arguments(dynamic):
    def function(x, count, scale):
        return x[:count] * scale + count, F.leaky_relu(x, scale), x.new_ones(count)

    compiled = strictly(function, dynamic)
    for count, scale in [(2, 0.5), (3, 0.25), (4, 1.5)]:
        assert_same(function, compiled, lambda c=count, s=scale: (torch.randn(6), c, s))


@torch.no_grad()
def test_a_changed_float_attribute_is_seen():
    model, x = nn.Sequential(nn.LayerNorm(4)), torch.randn(3, 4)
    compiled = strictly(model, dynamic=True)
    for model[0].eps in (1e-5, 0.3, 1 / 3):
        torch.testing.assert_close(compiled(x), model(x))


@pytest.mark.parametrize("capture", [False, True])
def test_sizes_from_data(capture):
    def function(x):
        kept = x[x > 0]
        count = (x > 1).sum().item()
        return kept.view(kept.shape[0], 1) * 2, x.new_ones(count), count, x.max().item()

    with capturing(capture):
        compiled = strictly(function, fullgraph=capture)
        for x in (torch.randn(9), -torch.ones(4), torch.full((1,), 2.0)):
            torch.testing.assert_close(compiled(x), function(x))


@pytest.mark.filterwarnings("ignore:.*create_unbacked_symint")
def test_nms_may_keep_fewer_than_two_boxes():
    def function(boxes, scores):
        boxes, scores = boxes[scores > 0], scores[scores > 0]
        return scores[nms(boxes, scores, 0.5)]

    boxes = torch.arange(3.0)[:, None] * 2 + torch.tensor([0, 0, 1, 1])
    with capturing():
        compiled = strictly(function, fullgraph=True)
        for shift in (0.5, -1.5, -5):
            scores = torch.arange(3.0) + shift
            assert torch.equal(compiled(boxes, scores), function(boxes, scores))


@torch.no_grad()
def test_the_callers_modes():
    layer, x = nn.Linear(4, 3, bias=False), torch.randn(2, 4)
    compiled = strictly(layer)
    for mode in (torch.autocast("cpu"), torch.inference_mode(), torch.enable_grad()):
        with mode:
            got, want = compiled(x), layer(x)
        torch.testing.assert_close(got, want)
        assert (got.requires_grad, got.is_inference()) == (want.requires_grad, want.is_inference())


def test_gradients_turned_off_inside():
    weight = torch.randn(3, 2, requires_grad=True)

    def function(x):
        with torch.no_grad():
            return x @ weight, x + 1

    assert_same(function, strictly(function), lambda: (torch.randn(2, 3),))


def test_errors_are_pytorchs():
    def function(table, ids):
        with torch.no_grad(), torch.autocast("cpu"):
            return F.embedding(ids, table)

    table, compiled = torch.randn(4, 2), torch.compile(function, backend="supple")
    before = supple.stats().fallbacks
    with pytest.raises(IndexError):
        compiled(table, torch.tensor([4]))
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")
    assert torch.equal(compiled(table, torch.tensor([3])), table[3:])
    assert supple.stats().fallbacks == before


calls = []


@torch.library.custom_op("supple_tests::halve", mutates_args=())
def halve(x: torch.Tensor) -> torch.Tensor:
    calls.append(x.clone())
    return x / 2


halve.register_fake(torch.empty_like)
halve.register_autograd(lambda _, grad: grad / 2)


@torch.library.custom_op("supple_tests::bump", mutates_args=["x"])
def bump(x: torch.Tensor) -> None:
    x += 1


def test_a_fallback_is_counted_and_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(supple._fallbacks, "_logged", set())
    compiled = torch.compile(lambda x: halve(x + 1).sin(), backend="supple", dynamic=True)
    before, inputs = supple.stats(), [torch.randn(size) for size in (3, 4, 5)]
    calls.clear()
    with caplog.at_level(logging.WARNING, "supple"):
        for x in inputs:
            torch.testing.assert_close(compiled(x), ((x + 1) / 2).sin())
    torch.testing.assert_close(calls, [x + 1 for x in inputs])
    assert supple.stats().fallbacks == before.fallbacks + 3
    assert supple.stats().compilations == before.compilations + 2
    assert ["supple_tests.halve" in record.message for record in caplog.records] == [True]


def test_writes_and_views_across_a_fallback():
    def function(x):
        y = x.cos()
        row = y[0]
        bump(row)
        bump(x[1])
        values, vectors = torch.linalg.eigh(y @ y.t())
        y.mul_(2)
        return row, y, values.round(decimals=1), vectors.square().sum(0), x[0]

    compiled = torch.compile(function, backend="supple")
    for size in (3, 4):
        before = supple.stats().fallbacks
        assert_same(function, compiled, lambda size=size: (torch.randn(size, 5),))
        assert supple.stats().fallbacks == before + 3


def test_a_type_that_supple_lacks_falls_back():
    def function(x):
        return ((x + 1).to(torch.float8_e4m3fn).float() * 2,)

    assert_same(function, torch.compile(function, backend="supple"), lambda: (torch.randn(5),))


def test_gradients_pass_through_a_fallback():
    x = torch.randn(4, requires_grad=True)
    torch.compile(lambda x: halve(x * x).sum(), backend="supple")(x).backward()
    torch.testing.assert_close(x.grad, x.detach())


def test_fallback_can_be_an_error():
    with pytest.raises(supple.CompileError, match=r"supple_tests\.halve is not supported"):
        strictly(lambda x: halve(x) + 1)(torch.ones(2))
    with pytest.raises(supple.CompileError, match=r"eigh at test_torch_compile\.py:\d+"):
        strictly(lambda x: torch.linalg.eigh(x)[0])(torch.eye(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"freezing": True}, "no option 'freezing'; choose from fallback, freeze"),
        ({"freeze": "no"}, "must be True or False"),
        ({"threads": 0}, "threads must be from 1"),
        ({"target": "tpu"}, "tpu"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        torch.compile(torch.sin, backend="supple", options=options)(torch.ones(2))


@pytest.mark.parametrize("capture", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "name",
    [
        name if name in ("tiny_mlp", "graph_net") else pytest.param(name, marks=pytest.mark.full)
        for name in WORKLOADS
    ],
)
@torch.no_grad()
def test_workloads(name, capture):
    def outputs(model):
        results = [model(*request) for request in workload.stream(seed=5)]
        return [each if isinstance(each, tuple) else (each,) for each in results]

    workload = WORKLOADS[name]()
    with capturing(capture):
        assert workload.agrees(outputs(strictly(workload.model)), outputs(workload.model))
