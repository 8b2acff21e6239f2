"""Python that needs a value which comes from data: an assumption that is checked in mid-run."""

import pytest
import torch

import supple


def compilations():
    return supple.stats().compilations


def best_or_nothing(scores):
    kept = scores[scores > 0]
    if kept.numel() == 0:
        return scores.new_zeros(1)
    return kept.max()[None] * len(kept)


def test_each_side_is_compiled_once(tmp_path):
    calls = [torch.tensor(x) for x in ([1.0, -2, 3], [-1.0], [], [4.0] * 9, [-1.0] * 5)]
    before = compilations()
    module = supple.compile(best_or_nothing)
    for x in calls:
        torch.testing.assert_close(module(x), best_or_nothing(x))
    assert compilations() - before == 2
    module.save(tmp_path / "m.supple")
    for x in calls:
        torch.testing.assert_close(supple.load(tmp_path / "m.supple")(x), best_or_nothing(x))


def test_a_loaded_module_names_the_branch_that_it_lacks(tmp_path):
    supple.compile(best_or_nothing, torch.ones(3)).save(tmp_path / "m.supple")
    with pytest.raises(supple.InputError, match=r"test_branches_on_data.py:\d+: .*another branch"):
        supple.load(tmp_path / "m.supple")(-torch.ones(3))


def test_a_broken_assumption_writes_nothing():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            x += 1
            self.calls += 1
            return x * self.calls if x.sum() > 0 else x - self.calls

    ours, theirs = Model(), Model()
    module = supple.compile(ours, torch.ones(3))
    for value in (1.0, -5.0, 2.0, -7.0):
        a, b = torch.full((4,), value), torch.full((4,), value)
        torch.testing.assert_close((module(a), a, ours.calls), (theirs(b), b, theirs.calls))


def test_a_branch_that_makes_no_difference_is_no_assumption():
    def checked(x):
        if (x < 0).any():
            print("some are negative")
        return x * 2

    assert "assumes" not in supple.compile(checked, torch.ones(3)).explain()


def halve_until_small(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    "function",
    [
        halve_until_small,
        lambda x: x[: int(x[0])] * float(x[1]),
        lambda x: torch.stack([x[x > 2].sum(), *x[x > 2]]),
        lambda x: (x > 2).nonzero().squeeze(),
        lambda x: x.split([*x[:2].long().tolist(), len(x) - int(x[:2].sum())]),
        lambda x: x[x > 1].tolist(),
    ],
)
def test_values_that_python_needs(function):
    module = supple.compile(function)
    for x in ([1.0, 2, 3], [2.0, 1, 7, 9], [0.0, 0, 0], [1.0, 2, 4]):
        torch.testing.assert_close(module(torch.tensor(x)), function(torch.tensor(x)))


def test_tolist_feeds_sizes_without_pinning_them():
    def split(x, lengths):
        return [part.sum(0) for part in x.split(lengths.tolist())]

    before = compilations()
    module = supple.compile(split)
    for lengths in ([2, 3, 1], [0, 9, 4], [0, 0, 0]):
        inputs = torch.randn(sum(lengths), 2), torch.tensor(lengths)
        torch.testing.assert_close(module(*inputs), split(*inputs))
    assert compilations() - before == 1


def test_an_example_that_fails_is_reported():
    with pytest.raises(supple.CompileError, match="index 7 is out of range"):
        supple.compile(lambda x, i: x if x[i].sum() > 0 else -x, (torch.ones(3), torch.tensor([7])))


def test_a_pinned_size_is_shown_with_its_line():
    module = supple.compile(lambda x: sum(row for row in x), torch.ones(3, 2))
    for text in (module.signature, module.explain()):
        assert "x: f32[3, x_1]" in text
        assert "x_0 is pinned to 3 by aten.unbind at test_branches_on_data.py:" in text
