"""`supple.accelerate` on any module: what runs compiled, and that no result is ever stale."""

import copy
import gc
import pickle
import threading
import weakref

import pytest
import torch
from torch import nn

import supple


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 8))
        self.options = {"scales": [2.0], "unused": [torch.empty(0), torch.eye(2).to_sparse()]}

    def forward(self, x):
        return self.body(x) * self.options["scales"][0]


def check(model, compilations=0, fallbacks=0, dtype=torch.float32):
    """`forward` is still PyTorch's."""
    x, before = torch.randn(3, 4, dtype=dtype), supple.stats()
    with torch.no_grad():
        torch.testing.assert_close(model(x), model.forward(x))
    assert supple.stats().compilations == before.compilations + compilations
    assert supple.stats().fallbacks == before.fallbacks + fallbacks


@pytest.fixture
def model():
    model = Scaled().eval()
    assert supple.accelerate(model) is model
    check(model, compilations=1)
    return model


def train_one_step(model):
    model.train()(torch.randn(5, 4)).sum().backward()
    torch.optim.SGD(model.eval().parameters(), lr=0.1).step()


CHANGES = [
    train_one_step,
    lambda m: m.load_state_dict(Scaled().state_dict()),
    lambda m: m.load_state_dict(Scaled().state_dict(), assign=True),
    lambda m: m.body[0].weight.data[1].mul_(2),
    lambda m: m.body[0].weight.detach().numpy().fill(1),
    lambda m: m.body[1].running_mean.add_(1),
    lambda m: setattr(m.body[3].weight, "data", m.body[3].weight.data.t()),
    lambda m: setattr(m.body[3], "bias", None),
    lambda m: setattr(m.body[1], "eps", 0.5),
    lambda m: m.body.append(nn.Tanh().eval()),
    lambda m: m.options["scales"].insert(0, 3.0),
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_followed(model, change):
    change(model)
    check(model, compilations=1)
    check(model)


def test_a_change_of_type_is_followed(model):
    check(model.double(), compilations=1, dtype=torch.float64)


def test_what_changes_no_result_compiles_nothing(model):
    model.train().eval().load_state_dict(copy.deepcopy(model.state_dict()))
    model.note = "unread"
    check(model)


def test_models_that_share_weights_both_follow_them(model):
    other = supple.accelerate(nn.Sequential(model.body[0]).eval())
    check(other, compilations=1)
    check(model)
    model.body[0].bias.data += 1
    check(other, compilations=1)
    check(model, compilations=1)


def test_weights_in_memory_of_anothers_are_followed(model):
    model.body[0].weight = nn.Parameter(torch.from_numpy(torch.randn(8, 4).numpy()))
    check(model, compilations=1)
    model.body[0].weight.data.zero_()
    check(model, compilations=1)
    check(model.share_memory(), fallbacks=1)


def test_lazy_layers_set_themselves_up_in_pytorch():
    model = supple.accelerate(nn.Sequential(nn.LazyLinear(2)).eval())
    check(model, fallbacks=1)
    check(model, compilations=1)


def test_gradients_come_from_pytorch(model):
    before = supple.stats().fallbacks
    assert model(torch.randn(3, 4)).requires_grad
    assert model.requires_grad_(False)(torch.randn(3, 4, requires_grad=True)).requires_grad
    assert not model(torch.randn(3, 4)).requires_grad
    assert supple.stats().fallbacks == before + 2


@torch.no_grad()
def test_modes_that_change_the_result_are_respected(model):
    x = torch.randn(30, 4)
    with torch.autocast("cpu"):
        assert model(x).dtype == torch.bfloat16
    with torch.inference_mode():
        check(model)
    model.body[2].train()
    assert not torch.equal(model(x), model(x))
    check(model.eval())


def test_hooks_see_every_call(model):
    seen = []
    with model.body[0].register_forward_hook(lambda *call: seen.append(type(call[2]))):
        check(model, fallbacks=1)
    assert seen == [torch.Tensor] * 2
    check(model)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_a_plain_model(model, duplicate):
    twin = duplicate(model)
    twin.body[0].weight.data.zero_()
    check(twin)
    check(model)


def test_it_can_be_part_of_another_model(model):
    x = torch.randn(3, 4)
    module = supple.compile(lambda x: model(x) + 1)
    torch.testing.assert_close(module(x), model.forward(x) + 1)
    check(model)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * self.calls


class Accumulating(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        return x + self.total.add_(1)


@torch.no_grad()
@pytest.mark.parametrize(("build", "fallbacks"), [(Counting, 5), (Accumulating, 0)])
def test_state_lasts_from_call_to_call(build, fallbacks):
    model, plain, x = supple.accelerate(build().eval()), build(), torch.randn(3)
    before = supple.stats()
    for _ in range(5):
        torch.testing.assert_close(model(x), plain(x))
    assert supple.stats().fallbacks == before.fallbacks + fallbacks
    assert supple.stats().compilations <= before.compilations + 1


class ThroughNumpy(nn.Module):
    def __init__(self, runs):
        super().__init__()
        self.note_run = runs.append

    def forward(self, x):
        self.note_run(type(x))
        return torch.from_numpy(x.numpy() * 2)


@torch.no_grad()
def test_a_call_that_cannot_be_compiled_runs_in_pytorch(caplog):
    runs, x = [], torch.randn(3)
    model = supple.accelerate(ThroughNumpy(runs).eval())
    for _ in range(6):
        assert torch.equal(model(x), x * 2)
    assert runs[-4:] == [torch.Tensor] * 4, "it must give up recording"
    assert caplog.text.count("ThroughNumpy in PyTorch") == 1
    with pytest.raises(supple.CompileError, match="numpy needs a tensor's elements"):
        supple.accelerate(model, fallback=False)(x)


@torch.no_grad()
def test_bad_arguments_raise_pytorchs_error_and_spoil_nothing():
    model = supple.accelerate(Scaled().eval())
    for _ in range(3):
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            model(torch.randn(3, 5))
    check(model, compilations=1)


@torch.no_grad()
@pytest.mark.parametrize("build", [Scaled, lambda: ThroughNumpy([])])
def test_the_model_can_be_freed(build):
    model = supple.accelerate(build().eval())
    model(torch.randn(3, 4))
    model = weakref.ref(model)
    gc.collect()  # The first frees the recordings, which hide their references from the collector.
    gc.collect()
    assert model() is None


def test_threads_share_one_compilation():
    model, x, results = supple.accelerate(Scaled().eval()), torch.randn(3, 4), []
    call, before = torch.no_grad()(lambda: results.append(model(x))), supple.stats().compilations
    threads = [threading.Thread(target=call) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.testing.assert_close(results, [model.forward(x)] * 4)
    assert supple.stats().compilations == before + 1


def test_only_modules_are_taken():
    with pytest.raises(supple.CompileError, match="not a function"):
        supple.accelerate(check)
    with pytest.raises(supple.Error, match="threads must be"):
        supple.accelerate(Scaled(), threads=0)
