"""Masks, scans and scatters at sizes that span many blocks and both threads."""

import pytest
import torch
from torch.testing import assert_close

import supple
from host import TARGETS, fenced
from workloads import WORKLOADS


def prune_rays(valid, alpha):
    invalid = ~valid
    invalid[valid] |= ~alpha
    return ~invalid


def rays(count):
    return (torch.randperm(2048 * 128) < count).view(2048, 128), torch.rand(count) > 0.5


@pytest.mark.parametrize("target", TARGETS)
def test_a_mask_update_is_one_saved_variant(target, tmp_path):
    supple.compile(prune_rays, rays(100_352), target=target).save(tmp_path / "module")
    module = supple.load(tmp_path / "module")
    for count in [100_352, 5, 0, 1, 2048 * 128]:
        inputs = rays(count)
        assert torch.equal(module(*map(fenced, inputs)), prune_rays(*inputs))
    with pytest.raises(supple.InputError, match=r"\[7\] and \[9\]"):
        module(rays(7)[0], rays(9)[1])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("length", [4095, 4096, 4097, 100_003])
def test_positions_and_totals_across_blocks(length, target):
    def model(x):
        return (x > 0.5).nonzero(), x[x < -2], x.cumsum(0)

    x = torch.randn(length)
    assert_close(supple.compile(model, (x[:9],), target=target)(fenced(x)), model(x))


@pytest.mark.parametrize("columns", [1, 5, 64, 700])
def test_repeated_positions_give_the_same_bits_on_any_threads(columns):
    inputs = torch.randn(301, columns), torch.randint(301, (5000,)), torch.randn(5000, columns)
    modules = [
        supple.compile(lambda x, at, y: x.index_add(0, at, y), inputs, threads=n) for n in (1, 2)
    ]
    one, two = (module(*map(fenced, inputs)) for module in modules)
    assert torch.equal(one, two)
    assert_close(one, inputs[0].index_add(0, *inputs[1:]))


def test_a_bad_position_changes_nothing():
    def model(x, at):
        x[at] = 1.0

    x = torch.zeros(4)
    module = supple.compile(model, (x, torch.tensor([0, 1])))
    with pytest.raises(supple.InputError, match="index 4 is out of range"):
        module(x, torch.tensor([0, 4]))
    assert not x.any()


def test_a_mask_of_another_shape_is_refused():
    module = supple.compile(lambda x, mask: x[mask], (torch.ones(2, 3), torch.ones(2, 3) > 0))
    with pytest.raises(supple.InputError, match=r"mask of shape \[3, 2\] does not fit"):
        module(torch.ones(2, 3), torch.ones(3, 2) > 0)


def test_graph_net():
    workload = WORKLOADS["graph_net"]()
    stream, before = workload.stream(seed=5)[:4], supple.stats().compilations
    module = supple.compile(workload.model, workload.example)
    got, want = ([(run(*request),) for request in stream] for run in (module, workload.model))
    assert workload.agrees(got, want)
    assert supple.stats().compilations == before + 1


def test_neon_compiles_and_cuda_refuses_by_name():
    assert "compact" in supple.compile(prune_rays, rays(9), target="neon").explain()
    with pytest.raises(supple.CompileError, match="scan is not supported on CUDA"):
        supple.compile(prune_rays, rays(9), target="cuda")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("share", [0, 0.001, 0.6, 1])
def test_mask_writes_across_bands(share, target):
    def model(x, rows, mask):
        x[mask] = x[mask].exp() + 1
        rows[mask] = (rows * 2).sin()[mask].flip(1)
        return x.masked_scatter(~mask, x)

    def inputs(count):
        return torch.randn(count), torch.randn(count, 3), torch.rand(count) < share

    theirs = inputs(90_001)
    ours = tuple(map(fenced, theirs))
    module = supple.compile(model, inputs(5), target=target)
    assert_close((module(*ours), ours), (model(*theirs), theirs))


def test_scatters_that_threads_share():
    def model(x, places):
        flat = places.flatten()
        return (
            x.scatter_add(1, places, x),
            x.scatter_add(1, places[1:], x[1:]),
            flat.bincount(),
            flat.bincount(x.flatten(), minlength=70),
        )

    module = supple.compile(model)
    for shape in [(3, 50), (2, 51), (301, 1001)]:
        inputs = torch.randint(-9, 9, shape).float(), torch.randint(50, shape)
        assert_close(module(*map(fenced, inputs)), model(*inputs))


def test_a_result_takes_a_shape_that_is_read_after_it_is_computed():
    def model(x, rows):
        return x.exp().view(rows.item(), -1)

    inputs = torch.randn(12), torch.tensor(3)
    assert_close(supple.compile(model, inputs)(*inputs), model(*inputs))
