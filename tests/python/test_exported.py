"""Exported programs, and the .pt2 files that hold them."""

import pytest
import torch
from torch.export import Dim, export
from torch.testing import assert_close

import supple
from workloads import WORKLOADS


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.layers = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.GroupNorm(2, 8)
        )
        self.head = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 5), nn.Softmax(-1))
        self.register_buffer("shift", torch.randn(5), persistent=False)
        self.constant = torch.randn(5)

    def forward(self, image, *, scale):
        scores = self.head(self.layers(image).mean((2, 3)))
        return {"scores": scores * scale + self.shift, "rest": (self.constant + 1, None)}


@pytest.mark.parametrize("form", ["program", "strict", "decomposed", "file"])
def test_one_compilation_serves_the_declared_sizes(form, tmp_path):
    model, scale = Network().eval(), torch.randn(5)
    shapes = {"image": {0: Dim("batch"), 2: Dim.DYNAMIC}, "scale": None}
    example = (torch.randn(2, 3, 10, 8),), {"scale": scale}
    program = export(model, *example, dynamic_shapes=shapes, strict=form == "strict")
    if form == "decomposed":
        program = program.run_decompositions()
    if form == "file":
        torch.export.save(program, tmp_path / "model.pt2")
        program = tmp_path / "model.pt2"
    before = supple.stats().compilations
    module = supple.compile(program)
    for batch, height in [(2, 10), (1, 7), (5, 32), (0, 8)]:
        image = torch.randn(batch, 3, height, 8)
        assert_close(module(image, scale=scale), model(image, scale=scale))
    assert supple.stats().compilations == before + 1
    with pytest.raises(supple.InputError, match=r"'image'.*8"):
        module(torch.randn(2, 3, 10, 9), scale=scale)
    with pytest.raises(supple.InputError, match="takes 2 arguments"):
        module(torch.randn(2, 3, 10, 8))


def reloaded(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda x: x * 2 if x.shape[0] % 3 == 0 else x, (9, 5), (7, 5)),
        (lambda x: x * 2 if x.shape[0] > 4 else x, (9, 5), (4, 5)),
        (lambda x: x * 2 if x.shape[0] < 8 else x, (3, 5), (8, 5)),
        (lambda x: x * 2 if x.shape[0] > x.shape[1] else x, (9, 5), (5, 9)),
        (lambda x: x * 2 if x.shape[0] != 9 or x.shape[1] < 3 else x, (8, 5), (9, 5)),
        (lambda x: x * 2 if x.shape[0] / x.shape[1] > 1.2 else x, (9, 5), (6, 5)),
        (lambda x: x * 2 if max(x.shape[0], x.shape[1]) % 2 == 0 else x, (8, 5), (9, 5)),
    ],
)
def test_guards_are_checked(function, good, bad, from_file, tmp_path):
    shapes = [(Dim.AUTO, Dim.AUTO)]
    program = export(Function(function), (torch.ones(6, 4),), dynamic_shapes=shapes)
    module = supple.compile(reloaded(program, tmp_path) if from_file else program)
    with pytest.raises(supple.InputError):
        module(torch.ones(bad))
    assert_close(module(torch.ones(good)), function(torch.ones(good)))


@pytest.mark.parametrize("strict", [False, True])
def test_guards_on_nested_and_variadic_arguments(strict):
    def function(parts, *rest):
        return parts["a"][0] * 2 if parts["a"][0].shape[0] > rest[0].shape[0] else rest[0]

    def arguments(first, second):
        return {"a": [torch.ones(first)]}, torch.ones(second)

    shapes = {"parts": {"a": [[Dim.AUTO]]}, "rest": ([Dim.AUTO],)}
    module = supple.compile(
        export(Function(function), arguments(6, 4), dynamic_shapes=shapes, strict=strict)
    )
    assert module(*arguments(3, 2)).tolist() == [2] * 3
    with pytest.raises(supple.InputError, match="exported only for"):
        module(*arguments(3, 5))


def test_related_dimensions():
    n = Dim("n", max=50)
    example = torch.ones(4), torch.ones(9)
    function = Function(lambda x, y: x + y[1::2])
    module = supple.compile(export(function, example, dynamic_shapes=[[n], [2 * n + 1]]))
    assert module(torch.ones(2), torch.ones(5)).tolist() == [2, 2]
    for x, y, reason in [(4, 8, "'y'.*derived"), (51, 103, "'x'.*at most 50")]:
        with pytest.raises(supple.InputError, match=reason):
            module(torch.ones(x), torch.ones(y))


def test_a_dimension_derived_from_one_that_no_input_has():
    function = Function(lambda x: x * 2 if x.shape[0] % 2 == 0 and x.shape[0] <= 20 else x)
    shapes = [[2 * Dim("half", max=10)]]
    module = supple.compile(export(function, (torch.ones(6),), dynamic_shapes=shapes))
    assert module(torch.ones(4)).tolist() == [2] * 4
    for length in (5, 22):
        with pytest.raises(supple.InputError, match="'x'"):
            module(torch.ones(length))


def test_a_dimension_that_is_a_product():
    function, shapes = Function(lambda x, y: x.flatten() + y), [[Dim.AUTO] * 2, [Dim.AUTO]]
    program = export(function, (torch.ones(4, 6), torch.ones(24)), dynamic_shapes=shapes)
    module = supple.compile(program)
    assert module(torch.ones(2, 3), torch.ones(6)).tolist() == [2] * 6
    with pytest.raises(supple.InputError, match="'y'"):
        module(torch.ones(2, 3), torch.ones(1))


def test_numbers_are_fixed_unless_declared():
    function, x = Function(lambda x, count, scale, flag: x[:count] * scale + flag), torch.ones(9)
    shapes = [None, Dim.DYNAMIC, None, None]
    module = supple.compile(export(function, (x, 4, 0.5, True), dynamic_shapes=shapes))
    assert module(x, 3, 0.5, True).tolist() == [1.5] * 3
    for arguments in [(x, 3, 0.6, True), (x, 3, 0.5, False), (x, -3, 0.5, True)]:
        with pytest.raises(supple.InputError):
            module(*arguments)


def test_the_range_of_a_declared_number_is_checked():
    function, x = Function(lambda x, count: x * count if count > 3 else x), torch.ones(1)
    module = supple.compile(export(function, (x, 5), dynamic_shapes=[None, Dim.DYNAMIC]))
    assert module(x, 7).tolist() == [7]
    with pytest.raises(supple.InputError):
        module(x, 3)


@pytest.mark.parametrize("is_functional", [False, True])
def test_a_mutated_input(is_functional):
    program = export(Function(lambda x: x[1:].mul_(3) + 1), (torch.ones(3),))
    module, x = (
        supple.compile(program.run_decompositions() if is_functional else program),
        torch.ones(3),
    )
    assert (module(x).tolist(), x.tolist()) == ([4, 4], [1, 3, 3])


def test_a_block_without_gradients():
    def function(x):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            y = x.exp()
        return y + 1

    x = torch.randn(3)
    assert_close(supple.compile(export(Function(function), (x,)))(x), function(x))


class Factorizer(torch.nn.Module):
    def forward(self, x):
        return torch.ormqr(*torch.geqrf(x), x)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (Factorizer(), r"aten.geqrf at test_exported.py:\d+\n  aten.ormqr at"),
        (Function(lambda x: torch.geqrf(x)[0]), "aten.geqrf at the node 'geqrf'"),
    ],
)
def test_refusals_give_their_reason(model, reason):
    program = export(model, (torch.ones(3, 4),))
    with pytest.raises(supple.CompileError, match=reason):
        supple.compile(program)


def test_bad_files(tmp_path):
    with pytest.raises(supple.CompileError, match=r"absent.pt2.*No such file"):
        supple.compile(tmp_path / "absent.pt2")
    path = reloaded(export(torch.nn.Linear(2, 2), (torch.ones(2),)), tmp_path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(supple.CompileError, match=r"cannot read .*model.pt2"):
        supple.compile(path)


@pytest.mark.full
@pytest.mark.parametrize("form", ["program", "decomposed", "file"])
@pytest.mark.parametrize("name", ["resnet18", "minilm_batches"])
def test_workload(name, form, tmp_path):
    workload = WORKLOADS[name]()
    shapes = [[Dim.AUTO] * tensor.dim() for tensor in workload.example]
    program = export(workload.model, workload.example, dynamic_shapes=shapes)
    if form == "decomposed":
        program = program.run_decompositions()
    before = supple.stats().compilations
    module = supple.compile(reloaded(program, tmp_path) if form == "file" else program)
    stream = workload.stream(seed=5)[:4]
    stream.append(tuple(tensor[:1] for tensor in stream[0]))
    want = [(workload.model(*request),) for request in stream]
    assert workload.agrees([(module(*request),) for request in stream], want)
    assert supple.stats().compilations == before + 1
