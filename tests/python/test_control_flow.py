"""torch.cond and torch.while_loop, against the same functions with plain Python in their place."""

import subprocess
from unittest import mock

import pytest
import torch

import supple

WEIGHT = torch.linspace(-0.5, 0.5, 9).view(3, 3)


def plain_loop(condition, body, carried):
    while condition(*carried):
        carried = body(*carried)
    return tuple(carried)


def plainly(function, *inputs):
    def cond(predicate, then, otherwise, operands=()):
        return (then if predicate else otherwise)(*operands)

    with mock.patch.multiple(torch, cond=cond, while_loop=plain_loop):
        return function(*inputs)


def either_side(x, n):
    return torch.cond(n > 2, lambda x: (x.sin() @ WEIGHT, n + 1), lambda x: (x.cos(), n * 2), (x,))


def sides_of_different_sizes(x, n):
    y = torch.cond(n % 2 == 0, lambda: x[x[:, 0] > 0], lambda: torch.cat([x, x]))
    return y * 2, y.sum(0)


def guarded_by_a_size(x, n):
    return torch.cond(x.shape[0] > 0, lambda: x[-1] + x.amax(0), lambda: x.new_ones(3)) * n


def index_valid_on_one_side(x, n):
    return torch.cond(n < len(x), lambda: x[n[None]].sum(0), lambda: x.sum(0))


def nested(x, n):
    def outer(i, y):
        def inner(j, z):
            return j + 1, torch.cond(j % 2 == 0, lambda: (z @ WEIGHT).tanh(), lambda: z + x)

        return i + 1, torch.while_loop(lambda j, z: j < i, inner, (i * 0, y))[1]

    return torch.while_loop(lambda i, y: i < n, outer, (n * 0, x))


def values_that_trade_places(x, n):
    start = (n * 0, x * 2, x.exp(), x)
    _, a, b, c = torch.while_loop(lambda i, *_: i < n, lambda i, a, b, c: (i + 1, b, c, a), start)
    # With no trips the results are the initial buffers, which these must not reuse.
    busy = (x.cumsum(0) * 3).cumsum(1).cumsum(0)
    return a + busy, b, c


def integer_counter(x, n):
    count, total = torch.while_loop(
        lambda i, total: i < x.shape[0], lambda i, total: (i + 1, total + x[i] * n), (0, x.sum(0))
    )
    return total + count


def invariant_weights(x, n):
    weights = (x.T @ x).softmax(1)
    step = lambda i, y: (i + 1, y @ weights + weights.exp().sum(0))  # noqa: E731
    return torch.while_loop(lambda i, y: i < n, step, (n * 0, x))[1]


def masks_inside(x, n):
    step = lambda i, total: (i + 1, total + x[x > i / 4].cumsum(0).sum())  # noqa: E731
    return torch.while_loop(lambda i, total: i < n, step, (n * 0, x.sum()))


FUNCTIONS = [
    either_side,
    sides_of_different_sizes,
    guarded_by_a_size,
    index_valid_on_one_side,
    nested,
    values_that_trade_places,
    integer_counter,
    invariant_weights,
    masks_inside,
]
CALLS = [(4, 3), (0, 2), (1, 0), (37, 5), (5, 1), (2, 4), (0, 0)]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_one_compilation_serves_every_path(function, tmp_path):
    supple.compile(function, (torch.randn(4, 3), torch.tensor(3))).save(tmp_path / "m.supple")
    module = supple.load(tmp_path / "m.supple")
    for rows, n in CALLS:
        inputs = torch.randn(rows, 3), torch.tensor(n)
        torch.testing.assert_close(
            module(*inputs), plainly(function, *inputs), rtol=1e-5, atol=1e-4
        )


def test_an_exported_program():
    class Model(torch.nn.Module):
        def forward(self, x, n):
            y, _ = either_side(x, n)
            return torch.while_loop(lambda i, z: i < n, lambda i, z: (i + 1, z + y), (n * 0, x))

    example, rows = (torch.randn(4, 3), torch.tensor(3)), {0: torch.export.Dim.DYNAMIC}
    module = supple.compile(torch.export.export(Model(), example, dynamic_shapes=(rows, None)))
    for rows, n in CALLS:
        inputs = torch.randn(rows, 3), torch.tensor(n)
        torch.testing.assert_close(module(*inputs), plainly(Model(), *inputs))


def test_each_trip_draws_other_random_numbers():
    def walk(x):
        step = lambda i, y: (i + 1, y + torch.randn_like(y))  # noqa: E731
        return torch.while_loop(lambda i, y: i < 100, step, (torch.tensor(0), x))[1]

    assert 9 < supple.compile(walk)(torch.zeros(5000)).std() < 11


def test_a_check_inside_a_loop_stops_the_call():
    def read(x, n):
        step = lambda i, total: (i + 1, total + x[i[None]].sum())  # noqa: E731
        return torch.while_loop(lambda i, total: i < n, step, (n * 0, x.sum()))[1]

    module = supple.compile(read, (torch.ones(3), torch.tensor(2)))
    with pytest.raises(supple.InputError, match="index 3 is out of range"):
        module(torch.ones(3), torch.tensor(9))
    assert module(torch.ones(3), torch.tensor(3)) == 6


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: torch.cond(x.sum() > 0, lambda: x.add_(1), lambda: x), "writes to a tensor"),
        (lambda x: torch.cond(x.sum() > 0, lambda: x.long(), lambda: x), "agree in type and rank"),
        (lambda x: torch.cond(x.sum() > 0, lambda: (x, x), lambda: x), "differ in structure"),
        (
            lambda x: torch.while_loop(lambda y: y.sum() < 9, lambda y: (y[None],), (x,)),
            "agree in type and rank",
        ),
    ],
)
def test_refusals(function, message):
    with pytest.raises(supple.CompileError, match=message):
        supple.compile(function, torch.ones(3))


GROWING = """size n
%x: f32[n] = input() sizes=[n] "x"
%1: bool[] = loop(%x, %x) {
  size trip
  size length
  %y: f32[length] = input() sizes=[length] ""
  %x: f32[n] = input() sizes=[n] ""
  %longer: f32[length + n] = concat(%y, %x) axis=[0]
  output %longer
} trips=[n] counter=[trip] carried=[1] while=[length < 10]
size total
%2: f32[total] = result(%1) sizes=[total] position=[0] binds=[total]
output %2
"""


def test_a_carried_value_may_grow_and_regions_print_and_parse(tmp_path):
    (tmp_path / "a.ir").write_text(GROWING)
    for command in ("opt a.ir -o b.ir", "compile b.ir -o m.supple"):
        subprocess.run(["supple", *command.split()], cwd=tmp_path, check=True)
    module = supple.load(tmp_path / "m.supple")
    for count, copies in ((0, 1), (2, 3), (4, 4), (11, 2)):
        x = torch.randn(count)
        assert torch.equal(module(x), x.repeat(copies))
