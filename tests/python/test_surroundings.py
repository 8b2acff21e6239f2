"""A module means the same whatever happens to its model, or to the process, afterwards."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import supple


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.activation, self.scale = nn.Linear(4, 3), nn.ReLU(), 1.5

    def forward(self, x):
        y = self.activation(self.linear(x)) * self.scale
        return y if x.shape[0] > 1 else -y


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.load_state_dict(Branching().state_dict(), assign=True),
        lambda model: setattr(model, "activation", nn.Tanh()),
        lambda model: setattr(model, "scale", 5.0),
        lambda model: model.linear.register_forward_hook(lambda layer, inputs, y: y + 1),
    ],
)
def test_variants_never_mix_two_models(change):
    model, x = Branching(), torch.randn(3, 4)
    original = copy.deepcopy(model)
    module = supple.compile(lambda x: model(x), (x,))
    change(model)
    with pytest.raises(supple.InputError, match="has changed"):
        module(x[:1])
    assert_close(module(x), original(x))


def test_the_example_is_not_kept():
    example = torch.randn(3, 4)
    reference = weakref.ref(example)
    module = supple.compile(Branching(), (example,))
    del example
    gc.collect()
    assert reference() is None
    assert module(torch.ones(1, 4)).shape == (1, 3)


def test_the_callers_autocast_has_no_effect():
    model, x = Branching(), torch.randn(3, 4)
    with torch.autocast("cpu"):
        module = supple.compile(model, (x,))
        results = module(x), module(x[:1])
        assert model(x).dtype == torch.bfloat16
    assert_close(results, (model(x), model(x[:1])))


def test_the_models_own_autocast_counts_and_leaves_nothing_behind():
    model, x = torch.autocast("cpu")(Branching()), torch.randn(3, 4)
    with torch.autocast("cpu"):
        assert_close(supple.compile(model, (x,))(x), model(x), rtol=0.02, atol=0.02)


def test_flushing_subnormals_in_the_caller_changes_nothing():
    x = torch.full((2000, 1000), 1e-39)
    want = (x * 2).view(torch.int32)
    module = supple.compile(lambda x: x * 2, (x,), threads=2)
    assert torch.set_flush_denormal(True)
    try:
        got = module(x)
        assert not (x[0, 0] * 2).view(torch.int32), "the caller's mode is put back"
    finally:
        torch.set_flush_denormal(False)
    assert torch.equal(got.view(torch.int32), want)


def test_passing_a_default_is_the_same_as_leaving_it_out(tmp_path):
    def model(x, mask=None, scale=2.0):
        return x * scale if mask is None else x * mask

    x = torch.randn(3)
    supple.compile(model, {"x": x, "scale": 3.0}).save(tmp_path / "module")
    module = supple.load(tmp_path / "module")
    assert_close([module(x), module(x, None, 4.0), module(x, mask=None)], [x * 2, x * 4, x * 2])


def test_profiler_ranges_are_passed_over():
    def model(x):
        with torch.profiler.record_function("doubling"):
            return x * 2

    assert supple.compile(model)(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_is_refused_by_name():
    with pytest.raises(supple.CompileError, match="TorchScript"):
        supple.compile(torch.jit.script(nn.Linear(2, 2)), (torch.ones(1, 2),))


@pytest.mark.parametrize("options", [{"threads": "2"}, {"threads": 2**40}, {"target": "abacus"}])
def test_a_bad_option_is_refused_at_once(options):
    with pytest.raises(supple.Error, match=next(iter(options))):
        supple.compile(Branching(), **options)
