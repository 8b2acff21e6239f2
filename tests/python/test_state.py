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


def sometimes_counts(self, x):
    if x.sum() > 0:
        self.a += 1
    return x * 2


def sometimes_counts_and_reads(self, x):
    if x.sum() > 0:
        self.a += 1
    return x + self.a


def shifts(self, x):
    y = x + self.a + 10 * self.b
    self.b, self.a = self.a, x.sum()
    return y


def returns_what_it_replaces(self, x):
    old, self.a = self.a, self.a + x.sum()
    return old


def begins_with_one_tensor_in_three_places(self, x):
    self.h, self.c = self.h + x.sum(), self.c * 2 + self.start + 1
    return self.h - self.c


def keeps_a_tuple(self, x):
    y, self.pair = self.lstm(x, self.pair)
    return y


def keeps_a_list(self, x):
    self.items[0] = self.items[0] + x.sum()
    return x * self.items[0]


def sets_itself_up(self, x):
    if not self.a:
        self.b, self.a = x.mean(), torch.ones(())
    return x - self.b


def only_keeps_a_copy_to_look_at(self, x):
    self.nothing = x.exp()
    return self.nothing + 1


class Keeper(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.lstm = step, nn.LSTM(3, 2)
        self.register_buffer("a", torch.zeros(()))
        self.register_buffer("b", torch.zeros(()))
        self.h = self.c = self.start = torch.zeros(())
        self.pair, self.items = (torch.zeros(1, 2), torch.zeros(1, 2)), [torch.zeros(())]
        self.nothing, self.history = None, []

    def forward(self, x):
        return self.step(self, x)


@pytest.mark.parametrize("through_a_function", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        sometimes_counts,
        sometimes_counts_and_reads,
        shifts,
        returns_what_it_replaces,
        begins_with_one_tensor_in_three_places,
        keeps_a_tuple,
        keeps_a_list,
        sets_itself_up,
        only_keeps_a_copy_to_look_at,
    ],
)
def test_ways_of_keeping_state(step, through_a_function):
    ours = Keeper(step)
    theirs = copy.deepcopy(ours)
    module = supple.compile((lambda x: ours(x)) if through_a_function else ours, -torch.ones(2, 3))
    for value in (-1.0, 2.0, 3.0, None, 1.0, -2.0, 4.0):
        if value is None:
            for model in (ours, theirs):
                model.h, model.a = model.start, torch.zeros(())
            continue
        x = torch.full((4, 3), value)
        with torch.no_grad():
            torch.testing.assert_close(module(x), theirs(x))
        kept = [(m.a, m.b, m.h, m.c, m.start, m.pair, m.items) for m in (ours, theirs)]
        torch.testing.assert_close(*kept)


def begins_as_none(self, x):
    self.nothing = x if self.nothing is None else self.nothing + x
    return self.nothing


def grows(self, x):
    self.history.append(x)
    return torch.cat(self.history)


@pytest.mark.parametrize("step", [begins_as_none, grows])
def test_state_that_cannot_be_kept_is_refused(step):
    with pytest.raises(supple.CompileError, match=r"keeps its '\w+' for a later call"):
        supple.compile(Keeper(step), rows(2))
