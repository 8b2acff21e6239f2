"""`reshape` gives a view or a copy according to layout, and a write can show which."""

import pytest
import torch
import torch.nn.functional as F

import supple

UNMODELLED = [
    lambda x: x[torch.tensor([1, 0])],
    lambda x: F.avg_pool1d(x, 2),
    lambda x: 2**x,
    lambda x: F.logsigmoid(x) + 1,
    lambda x: x.select_scatter(x[0], 0, 1),
]


def write_through_reshape(operator, order):
    def model(x):
        y = operator(x.permute(order))
        y.reshape(-1).add_(1)
        return y

    return model


@pytest.mark.parametrize("operator", UNMODELLED)
def test_a_plain_operand_gives_a_known_layout(operator):
    model, x = write_through_reshape(operator, (0, 1, 2)), torch.randn(3, 4, 5)
    torch.testing.assert_close(supple.compile(model, (x,))(x), model(x))


@pytest.mark.parametrize("operator", UNMODELLED)
def test_a_layout_that_would_be_a_guess_is_refused(operator):
    with pytest.raises(supple.CompileError, match="a view or a copy"):
        supple.compile(write_through_reshape(operator, (0, 2, 1)), (torch.randn(3, 4, 5),))
