"""The forms of operators that Supple refuses, because it could not get them right."""

import pytest
import torch
import torch.nn.functional as F

import supple

REFUSED = [
    (lambda x: x.unsqueeze_(0), "changing the shape of an input"),
    (lambda x: x.as_strided((2,), (1,), 1), "a storage offset is not supported"),
    (lambda x: (x + 1).as_strided((9, 9), (9, 1)), "does not fit in 12 elements"),
    (lambda x: F.avg_pool1d(x.t(), 1).as_strided((2,), (1,)), "how PyTorch lays this tensor out"),
    (lambda x: torch.einsum("ij,kj", x, x).as_strided((2,), (1,)), "lays this tensor out"),
    (lambda x: x.unfold(1, 2, 1).add_(1), "may share memory"),
    (lambda x: x[:, :3].view(torch.int64), "must be a multiple of 2"),
    (lambda x: torch.eye(x.numel() * 6).inverse(), "up to 64 rows, but has 72"),
]


@pytest.mark.parametrize(("model", "reason"), REFUSED)
def test_refused(model, reason):
    with pytest.raises(supple.CompileError, match=reason):
        supple.compile(model, (torch.randn(3, 4),))


def test_as_strided_never_guesses_the_layout_of_an_input():
    module = supple.compile(lambda x: x.as_strided((3,), (2,)), (torch.randn(3, 4),))
    with pytest.raises(supple.InputError, match="contiguous"):
        module(torch.randn(4, 3).t())


def test_bad_data_is_an_input_error():
    invert = supple.compile(torch.inverse, (torch.eye(3),))
    with pytest.raises(supple.InputError, match="singular"):
        invert(torch.ones(3, 3))
    table, ids = torch.randn(5, 2), torch.tensor([1, 4, 2])
    bag = supple.compile(lambda offsets: F.embedding_bag(ids, table, offsets), (ids[:2] - 1,))
    for offsets in ([1, 2], [0, 4], [0, 2, 1]):
        with pytest.raises(supple.InputError, match="offsets must start at 0"):
            bag(torch.tensor(offsets))
