"""Models that write to their own buffers."""

import copy
import subprocess

import numpy as np
import pytest
import torch
from torch import nn

import supple


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.register_buffer("ring", torch.zeros(4, 3))
        self.register_buffer("step", torch.tensor(0))
        self.last = torch.ones(3)

    def forward(self, x):
        self.total += x.sum(0)
        self.ring[self.step.item() % 4] = self.total
        self.step.add_(1)
        before, self.last = self.last, self.last * 0.5 + self.total
        return x * before + self.ring.sum(0)


def state_of(model):
    return model.state_dict(), getattr(model, "last", None)


def follow(module, ours, theirs, make_input, sizes=(5, 2, 9, 3, 2)):
    for size in sizes:
        x = make_input(size)
        with torch.no_grad():
            want = theirs(x)
        torch.testing.assert_close(module(x), want)
        if ours is not None:
            torch.testing.assert_close(state_of(ours), state_of(theirs))


def rows(count):
    return torch.randn(count, 3)


def test_calls_update_the_model_and_compiling_does_not():
    ours, theirs = Running(), Running()
    before = supple.stats().compilations
    module = supple.compile(ours, rows(4))
    torch.testing.assert_close(state_of(ours), state_of(theirs))
    follow(module, ours, theirs, rows, sizes=(5, 0, 1, 9, 3, 2))
    for model in (ours, theirs):
        model.total.fill_(7)
        model.step = torch.tensor(2)
    follow(module, ours, theirs, rows)
    assert supple.stats().compilations - before == 1
    assert "keeps self.total" in module.explain()


def test_a_saved_module_goes_on_from_where_it_was(tmp_path):
    ours, theirs = Running(), Running()
    module = supple.compile(ours)
    follow(module, ours, theirs, rows)
    for _ in range(2):
        module.save(tmp_path / "m.supple")
        module = supple.load(tmp_path / "m.supple")
        follow(module, None, theirs, rows)
    module.save(tmp_path / "m.supple")
    x = rows(2)
    np.save(tmp_path / "x.npy", x.numpy())
    command = ["supple", "run", "m.supple", "--input", "x.npy", "--output", "y.npy"]
    subprocess.run(command, cwd=tmp_path, check=True)
    torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), theirs(x))


def test_an_exported_program_updates_its_buffers():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(()))

        def forward(self, x):
            return x * self.count.add_(1)

    for functional in (False, True):
        program = torch.export.export(Counter(), (rows(2),))
        module = supple.compile(program.run_decompositions({}) if functional else program)
        follow(module, None, Counter(), rows, sizes=(2, 2, 2))


def test_a_function_updates_a_tensor_that_it_closes_over():
    total = torch.zeros(3)
    module = supple.compile(lambda x: total.add_(x.sum(0)) * 2)
    assert module(torch.ones(2, 3)).tolist() == [4] * 3
    assert module(torch.ones(5, 3)).tolist() == [14] * 3
    assert total.tolist() == [7] * 3


def test_batch_norm_in_training_mode():
    ours = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    follow(supple.compile(ours), ours, copy.deepcopy(ours), rows)


def test_state_must_keep_its_shape():
    model = Running()
    model.forward = lambda x: setattr(model, "last", torch.cat([model.last, x[0]]))
    with pytest.raises(supple.CompileError, match="replaces its 'last' by a tensor of another"):
        supple.compile(model, rows(2))


def test_state_that_shares_memory_is_refused():
    total = torch.zeros(3)
    first = total[0]
    with pytest.raises(supple.CompileError, match="shares memory with another"):
        supple.compile(lambda x: total.add_(x) + first, torch.ones(3))
