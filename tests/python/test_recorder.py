"""Recording a PyTorch program: its views and writes, its branches, and what it must refuse."""

import builtins
import copy
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import supple


def check(function, *requests):
    """Compares results and mutated inputs. Returns how many variants the requests took."""
    before = supple.stats().compilations
    module = supple.compile(function)
    for request in requests:
        ours, theirs = copy.deepcopy(request), copy.deepcopy(request)
        torch.testing.assert_close((module(*ours), ours), (function(*theirs), theirs))
    return supple.stats().compilations - before


def tensors(*shapes):
    return [(torch.randn(shape),) for shape in shapes]


def writes_through_views(x):
    y = x * 2
    row, part = y[0], y.t()[1::2]
    part += 1
    y[:, -1] = row.sum()
    y.view(-1)[::3].neg_()
    return y, row, part


def writes_to_chunks(x):
    y = torch.cat([x, x, x], 1)
    first, _, last = y.unflatten(1, (3, -1)).unbind(1)
    first.relu_()
    last.copy_(first[:, :1])
    return y


def writes_to_its_input(x):
    before = x.clone()
    x[1:] *= 2
    x.t().sub_(1)
    return before


def writes_through_an_expansion(x):
    x.expand(3, -1, -1)[1, :, ::2] += 1
    x[:1].expand(4, -1).fill_(7)


def writes_to_a_new_tensor(x):
    table = torch.zeros(x.shape[0], 2 * x.shape[1])
    table[:, 0::2], table[:, 1::2] = x.sin(), x.cos()
    counts = torch.tensor([1.0, 2.0])
    counts += x.sum()
    return table, counts


@pytest.mark.parametrize(
    "function",
    [
        writes_through_views,
        writes_to_chunks,
        writes_to_its_input,
        writes_through_an_expansion,
        writes_to_a_new_tensor,
    ],
)
def test_writes(function):
    assert check(function, *tensors((4, 5), (1, 1), (7, 2), (3, 33))) == 1


@pytest.mark.parametrize("maybe_copy", [lambda y: y.reshape(-1), lambda y: y.contiguous()])
def test_a_write_follows_pytorchs_choice_between_view_and_copy(maybe_copy):
    def function(x):
        y = x + 1
        maybe_copy(y.t()).zero_()
        return y

    assert check(function, *tensors((3, 4), (5, 2))) == 1
    assert check(function, *tensors((3, 4), (1, 4), (4, 1))) > 1
    assert check(function, *tensors((1, 4), (3, 4))) == 2
    assert check(lambda x: maybe_copy(x.t()) + 1, *tensors((3, 4), (1, 4), (4, 1))) == 1


@pytest.mark.parametrize(
    "produce",
    [
        lambda y: y * 2,
        lambda y: y.clone(),
        lambda y: y.masked_fill(y > 0, 1),
        lambda y: y.flip(0),
        lambda y: y + torch.ones(y.shape[1]),
        lambda y: torch.ones(y.shape[1]) + y,
        lambda y: y[:, ::2].double(),
        lambda y: y.softmax(0),
        lambda y: torch.zeros_like(y),
        lambda y: torch.zeros_like(y, memory_format=torch.contiguous_format),
        lambda y: torch.cat([y, y]),
        lambda y: F.scaled_dot_product_attention(
            *[torch.stack([y, y], -1)[None].transpose(1, 2)] * 3
        ),
        lambda y: (y[None] * 1).unflatten(1, (2, -1)).movedim(-1, 0),
        lambda y: F.pad(y[None, :, None], (1, 1)),
        lambda y: F.pad(y[None, :, None], (1, 1, 0, 0), "replicate"),
    ],
)
def test_results_lie_in_memory_as_pytorchs_do(produce):
    def function(x):
        y = produce(x.t())
        y.reshape(-1).fill_(5)
        return y

    assert check(function, *tensors((3, 4), (5, 2))) == 1


def test_a_write_to_shared_elements_is_refused():
    with pytest.raises(supple.CompileError, match="elements share memory"):
        supple.compile(lambda x: x.expand(3, -1).add_(torch.ones(3, 1)), torch.randn(4))


def test_a_mutated_input_may_have_any_strides():
    module = supple.compile(writes_to_its_input, torch.randn(3, 4))
    ours = torch.randn(6, 8)
    theirs = ours.clone()
    torch.testing.assert_close(module(ours.t()[::2]), writes_to_its_input(theirs.t()[::2]))
    torch.testing.assert_close(ours, theirs)


def test_a_mutated_input_must_not_overlap_another():
    module = supple.compile(lambda x, y: x.add_(1) * y, (torch.ones(4), torch.ones(4)))
    whole = torch.ones(8)
    with pytest.raises(supple.InputError, match=r"overlap|share"):
        module(whole[:4], whole[2:6])
    assert whole.tolist() == [1] * 8
    assert module(whole[:4], whole[4:]).tolist() == [2] * 4


def test_one_tensor_given_twice_is_two_inputs():
    x, y = torch.randn(3), torch.randn(3)
    assert torch.equal(supple.compile(lambda a, b: a - b, (x, x))(x, y), x - y)


def test_sizes_that_were_equal_may_later_broadcast():
    shapes = [((3, 4), (3, 4)), ((5, 2), (5, 2)), ((5, 2), (1, 2)), ((7, 3), (1, 3))]
    assert check(torch.add, *[(torch.randn(a), torch.randn(b)) for a, b in shapes]) == 2


def test_a_branch_on_a_size_gets_a_variant_for_each_side():
    def function(x):
        return x * 2 if len(x) > 3 else x - 1

    assert check(function, *tensors(5, 9, 4)) == 1
    assert check(function, *tensors(5, 3, 9, 0)) == 2


def test_a_branch_whose_sides_agree_is_no_assumption():
    def function(x):
        return x[: len(x)].relu() if len(x) > 1 else x.relu()

    assert check(function, *tensors(5, 1, 0)) == 1
    assert "assumes" not in supple.compile(function, torch.randn(5)).explain()


@pytest.mark.parametrize("first", [(5, 5), (1, 5), (1, 1)])
def test_two_branches_that_matter_only_together(first):
    def function(x):
        is_short, is_narrow = bool(x.shape[0] < 3), bool(x.shape[1] < 3)
        return -x if is_short and is_narrow else x + 1

    assert check(function, *tensors(first, (5, 5), (1, 5), (5, 1), (2, 2), (4, 4))) > 1


@pytest.mark.parametrize(("is_decoder", "variants"), [(False, 1), (True, 2)])
def test_a_causal_flag_that_depends_on_the_length(is_decoder, variants):
    def function(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=len(x) > 1 and is_decoder)

    assert check(function, *tensors((5, 8), (1, 8), (3, 8))) == variants


def test_a_branch_that_only_changes_a_python_result_is_kept():
    assert check(lambda x: (x + 1, 1 if len(x) > 2 else 2), *tensors(5, 1)) == 2


def test_a_branch_between_two_weights_is_kept():
    long, short = torch.randn(100), torch.randn(100)
    assert check(lambda x: x.sum() * (long if len(x) > 2 else short), *tensors(5, 1)) == 2


def test_an_assertion_on_sizes_is_checked():
    def function(x):
        assert len(x) % 2 == 0, "odd length"
        return x + 1

    module = supple.compile(function, torch.ones(4))
    with pytest.raises(supple.InputError, match=r"test_recorder.py:\d+.*odd length"):
        module(torch.ones(3))
    assert module(torch.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.view(len(x), -1) / x.shape[-1] ** 0.5,
        lambda x: x[: len(x) // 2] * (x.size(1) % 3) + x.numel(),
        lambda x: x[:, : torch.sym_int(x.shape[1] * 0.7)],
        lambda x: (x.shape[0] * 2, x.shape[1] / 4, x.shape[0] > 5),
        lambda x: x.new_ones(torch.sym_max(x.shape[0], x.shape[1])),
        lambda x: x + torch.linspace(0, 1, x.shape[1]),
        lambda x: x * x.max().item(),
        lambda x: x / np.sqrt(x.shape[1]),
        lambda x: x + isinstance(len(x), int) + 2 * isinstance(len(x) / 2, (str, float)),
        lambda x: x + isinstance(len(x), float),
    ],
)
def test_sizes_stay_symbolic_in_python(function):
    assert check(function, *tensors((4, 6), (9, 90), (1, 1))) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * int(x.shape[0]),
        lambda x: x * float(x.shape[0]),
        lambda x: sum(x[i] for i in range(len(x))),
        lambda x: torch.stack([row * 2 for row in x]),
        lambda x: x * [1, 2, 3, 4, 5][len(x)],
    ],
)
def test_a_size_that_python_needs_is_pinned(function):
    assert check(function, *tensors((3, 2), (3, 5), (4, 2))) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[0, :1] @ torch.ones(1, 4),
        lambda x: (x.flatten()[1:-1] * 2, x[0]),
        lambda x: F.pad(x.flatten()[3:-1][None], (1, 1), "replicate") + x[0, 0],
        lambda x: F.conv1d(x.flatten()[None], torch.ones(2, 1, 1)).view(-1, 12, 2)[:, ::5],
        lambda x: F.conv1d(x.reshape(-1, 1), torch.ones(2, 12, 1)),
    ],
)
def test_checks_on_compound_sizes(function):
    assert check(function, *tensors((3, 4), (2, 6), (12, 1))) == 1


def test_a_broadcast_to_a_size_that_a_later_check_renames():
    def function(x, y):
        return y.masked_fill(y[: y.shape[1]] > 0, 3).expand_as(x)

    assert check(function, *[(torch.ones(n, 4), torch.randn(n, 4)) for n in (1, 3)]) == 1


def test_python_numbers_are_inputs():
    def function(x, temperature, count):
        return (x[:count] / temperature).softmax(0) + count * temperature

    x = torch.randn(6)
    assert check(function, (x, 0.7, 2), (x, 1.0, 1), (x, -3.5, 0), (x, 2.0, -2), (x, 9.0, 50)) == 1


def test_numbers_that_choose_an_axis_a_branch_or_a_shape_get_variants():
    x = torch.randn(3, 4)
    assert check(lambda x, axis: x.sum(axis), (x, 0), (x, 1), (x, 0)) == 2
    assert check(lambda x, p: x * p if p > 1 else x, (x, 2.0), (x, 3.0), (x, 0.5)) == 2
    assert check(lambda x, n: x.view(n, 2), (x, 6), (x, -1)) == 2
    assert check(lambda x, n: x.expand(n, 4), (x[:1], 6), (x[:1], 2), (x[:1], -1)) == 2
    assert check(lambda x, n: x.unflatten(1, (n, 2)), (x, 2), (x, -1)) == 2
    assert check(lambda x, n: x.long() * n, (x, 2), (x, 2.5), (x, True)) == 3


class Cached(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.mask = torch.nn.Linear(4, 4), None

    def forward(self, x):
        self.mask = torch.ones(len(x), 1)
        self.last = self.linear(x)
        return self.last * self.mask


def test_recording_leaves_the_model_and_pytorch_as_they_were():
    model, x = Cached(), torch.randn(3, 4)
    attributes, state = dict(vars(model)), copy.deepcopy(model.state_dict())
    original_builtins, random_state = dict(vars(builtins)), torch.get_rng_state()
    module = supple.compile(model, x)
    with pytest.raises(supple.CompileError):
        supple.compile(lambda x: model(x) + torch.linalg.eigvalsh(x.T @ x), x)
    assert vars(model) == attributes
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert vars(builtins) == original_builtins
    assert torch.is_grad_enabled()
    assert not torch.compiler.is_compiling()
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(module(x), model(x))


def test_a_module_that_the_model_imports_is_not_recorded(tmp_path, monkeypatch):
    (tmp_path / "late_import.py").write_text("import torch\nRAMP, length = torch.arange(3), len")
    monkeypatch.syspath_prepend(tmp_path)

    def function(x):
        import late_import

        return x + late_import.RAMP

    assert check(function, *tensors((2, 3), (5, 3))) == 1
    late_import = sys.modules.pop("late_import")
    assert (type(late_import.RAMP), late_import.length) == (torch.Tensor, len)


def test_a_part_under_torch_compile_is_recorded_like_the_rest():
    part = torch.compile(lambda x: x.relu() * len(x), backend="eager")
    assert check(lambda x: part(x) + 1, *tensors(4, 7)) == 1


def test_compiling_works_in_inference_mode():
    with torch.inference_mode():
        assert check(torch.nn.Linear(4, 2), *tensors((3, 4), (1, 4))) == 1


def test_all_unsupported_operators_are_listed_at_once():
    def function(x):
        x = torch.geqrf(x)[0]
        x = torch.ormqr(x, x[0], x) + 1
        return torch.orgqr(x, x[0])

    with pytest.raises(supple.CompileError) as refusal:
        supple.compile(function, torch.randn(5, 5))
    line = function.__code__.co_firstlineno
    for offset, name in enumerate(["geqrf", "ormqr", "orgqr"], 1):
        assert f"aten.{name} at test_recorder.py:{line + offset}" in str(refusal.value)


def test_another_default_dtype_is_refused():
    torch.set_default_dtype(torch.float64)
    try:
        with pytest.raises(supple.CompileError, match="default dtype"):
            supple.compile(lambda x: x / 2, torch.arange(3))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: torch.from_numpy(x.numpy()), "elements in Python"),
        (lambda x: setattr(x + 1, "data", x), r"\.data"),
        (lambda x: x.unsqueeze_(0), "aten.unsqueeze_"),
        (lambda x: x.to(torch.complex64).prod(), "complex numbers"),
        (lambda x: object(), "result is a object"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_refusals_give_their_reason(model, reason):
    with pytest.raises(supple.CompileError, match=reason):
        supple.compile(model, torch.rand(3, 4))
