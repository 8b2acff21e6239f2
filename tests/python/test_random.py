"""Random operators: their distributions, and that they follow `torch.manual_seed`."""

import pytest
import torch
import torch.nn.functional as F

import supple

COUNT = 40_000
WEIGHTS = torch.tensor([0.1, 0.0, 3.0, 1.0, 0.5])
DRAWS = {
    "rand": torch.rand_like,
    "rand bfloat16": lambda x: torch.rand_like(x, dtype=torch.bfloat16),
    "randn": torch.randn_like,
    "randn float64": lambda x: torch.randn(x.shape, dtype=torch.float64),
    "normal": lambda x: torch.normal(x * 3, x * 2),
    "uniform": lambda x: x.clone().uniform_(-2, 5),
    "exponential": lambda x: x.clone().exponential_(3),
    "randint": lambda x: torch.randint(-3, 4, x.shape),
    "bernoulli": lambda x: (x * 0.3).bernoulli(),
    "dropout": lambda x: F.dropout(x, 0.25),
    "two draws": lambda x: torch.rand_like(x) - torch.rand_like(x),
    "neighbours": lambda x: torch.rand_like(x).diff(),
    "randperm": lambda x: torch.randperm(len(x)).diff(),
    "with replacement": lambda x: WEIGHTS.multinomial(len(x), True),
    "without replacement": lambda x: (x[:, None] * WEIGHTS).multinomial(2)[:, 1],
}


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    x = torch.ones(COUNT)
    got, want = supple.compile(DRAWS[name], torch.ones(7))(x), DRAWS[name](x)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    # Kolmogorov and Smirnov's statistic passes this once in 100,000 for equal distributions.
    got, want = got.double().sort().values, want.double().sort().values
    points = torch.cat([got, want])
    below = [torch.searchsorted(side, points, right=True) / COUNT for side in (got, want)]
    assert (below[0] - below[1]).abs().max() < 2.47 * (2 / COUNT) ** 0.5


def test_the_seed_decides(tmp_path):
    def noisy(x):
        return F.dropout(x, 0.5) + torch.randn_like(x)

    x = torch.ones(300, 300)
    supple.compile(noisy, x).save(tmp_path / "m.supple")
    runs = []
    for module in (supple.compile(noisy), supple.load(tmp_path / "m.supple", threads=1)):
        torch.manual_seed(3)
        runs.append((module(x), module(x)))
    torch.testing.assert_close(runs[0], runs[1], rtol=0, atol=0)
    assert not torch.equal(*runs[0])


def test_a_branch_on_a_random_number_sees_one_number():
    def coin(x):
        draw = torch.rand(())
        return (x + 1, draw) if draw < 0.5 else (x - 1, draw)

    module = supple.compile(coin)
    results = [module(torch.zeros(())) for _ in range(40)]
    assert all((side == 1) == (draw < 0.5) for side, draw in results)
    assert 8 < sum(side == 1 for side, _ in results) < 32


def test_an_unused_draw_leaves_the_generator_alone():
    module = supple.compile(lambda x: (torch.rand(()), x + 1)[1], torch.ones(2))
    state = torch.get_rng_state()
    module(torch.ones(2))
    assert torch.equal(state, torch.get_rng_state())


def test_bad_weights_are_refused():
    module = supple.compile(lambda w: w.multinomial(1), torch.ones(3))
    for weights in ([0.0, 0.0], [1.0, -1.0], [1.0, torch.nan]):
        with pytest.raises(supple.InputError, match="weights must be finite"):
            module(torch.tensor(weights))
