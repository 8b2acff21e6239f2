"""A write through a random chain of views must reach the same elements as in eager PyTorch."""

import random

import pytest
import torch

import supple

VIEWS = [
    lambda x: x.movedim(0, -1),
    lambda x: x.transpose(-1, -2),
    lambda x: x[1:],
    lambda x: x[..., ::2],
    lambda x: x[..., -1],
    lambda x: x[None].expand(2, *x.shape),
    lambda x: x.diagonal(1, -1, 0),
    lambda x: x.diagonal(-1, -2, -1),
    lambda x: x.unfold(0, 2, 1),
    lambda x: x.unfold(-1, 2, 3),
    lambda x: x.view(torch.int16),
    lambda x: x.view(torch.int32),
    lambda x: x.view(torch.uint8)[..., 1:],
    lambda x: x.detach().unsqueeze_(1),
    lambda x: x.as_strided((2, 2), (3, 1)),
]


def has_distinct_elements(x):
    return len(torch.arange(10**4).as_strided(x.shape, x.stride()).unique()) == x.numel()


@pytest.mark.parametrize("seed", range(40))
def test_write_through_views(seed):
    choose, example = random.Random(seed), torch.randint(2**30, (4, 5, 6), dtype=torch.int32)
    chain, view = [], example
    while len(chain) < 4:
        step = choose.choice(VIEWS)
        try:
            view = step(view)
        except (RuntimeError, IndexError):
            continue
        chain.append(step)
    # PyTorch does not define an update of elements that share memory.
    fills = not has_distinct_elements(view)

    def model(x):
        view = whole = x + 1
        for step in chain:
            view = step(view)
        before = view.clone()
        if not fills:
            view.add_(3)
        elif 0 not in view.stride():
            view.fill_(7)
        return before, view, whole

    module = supple.compile(model, (example,))
    for x in (example, torch.randint(2**30, (6, 7, 8), dtype=torch.int32)):
        if x is example or fills or has_distinct_elements(model(x)[1]):
            torch.testing.assert_close(module(x), model(x))
