"""Runs PyTorch's own OpInfo samples through one of Supple's doors, and judges the results.

A door is a function `door(model, tensors)` that returns what `model(*tensors)` should. Every tensor
of a sample is an argument, and everything else is a constant of the model. Each model is then
called again with smaller tensors, so a door that keeps what it compiled shows that its sizes really
vary.

A result is right if it is within `torch.testing.assert_close`'s tolerance of eager PyTorch's, or
within the tolerance that the entry declares for the CPU. Eager PyTorch rounds too, so an element
may instead be that near to the float64 result, give or take eager's own largest error, which is how
PyTorch judges its decompositions. Three kinds of result have no one right value:

- Uninitialised ones are compared by shape and type.
- Random ones are compared by shape, type and range.
- Positions of tied elements must point at the values that were returned.
"""

import copy
import functools
import warnings
from unittest import mock

import torch
from torch.testing._comparison import default_tolerances
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride
from torch.testing._internal.opinfo.core import DecorateInfo
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

import supple

ENTRIES = {
    entry.full_name: entry
    for entry in database.op_db
    if torch.float32 in entry.supported_dtypes("cpu")
}
UNINITIALISED = {"empty", "empty_like", "empty_permuted", "empty_strided"}
UNINITIALISED |= {"new_empty", "new_empty_strided"}
WITH_POSITIONS = {"kthvalue", "median", "mode", "nanmedian", "sort", "topk"}
RANGES = [torch.isfinite, lambda x: x >= 0, lambda x: x <= 1, lambda x: x == x.round()]
DRAWS = 200


def check(name, dtype, door, most=None):
    """Returns how many samples ran: all that eager PyTorch runs, or about `most` of them."""
    entry = ENTRIES[name]
    count = 0
    # Random entries seed themselves inside the model, which a compiled model cannot do.
    unseeded = mock.patch.object(database, "wrapper_set_seed", lambda f, *a, **k: f(*a, **k))
    with unseeded, warnings.catch_warnings(action="ignore"):
        torch.default_generator.manual_seed(0)
        samples = list(enumerate(entry.sample_inputs("cpu", dtype)))
        for number, sample in samples[:: max(len(samples) // most, 1) | 1 if most else 1]:
            try:
                count += _check_sample(entry, dtype, sample, door)
            except Exception as error:
                error.add_note(f"{name}, sample {number}: {sample.summary()}")
                raise
    return count


def _check_sample(entry, dtype, sample, door):
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs), _is_size)
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    def model(*arguments):
        given = iter(arguments)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = tree_unflatten(filled, structure)
        return entry.op(first, *args, **kwargs)

    if not _check_call(entry, dtype, sample, door, model, tensors):
        return False
    if any(x.layout != torch.strided for x in tensors):
        return True
    smaller = [x[tuple(slice(-1 if size > 2 else None) for size in x.shape)] for x in tensors]
    if list(map(_type_of, smaller)) != list(map(_type_of, tensors)):
        try:
            _check_call(entry, dtype, sample, door, model, [x.clone() for x in smaller])
        except supple.InputError as error:
            # Indices may no longer fit, and eager PyTorch does not always check them.
            if "is out of range for dimension" not in str(error):
                raise
    return True


def _check_call(entry, dtype, sample, door, model, tensors):
    def run(function, inputs=tensors, seed=0):
        """The results, and then the inputs, which the model may have written to."""
        inputs = [copy.deepcopy(x) if x.layout == torch.strided else x for x in inputs]
        torch.default_generator.manual_seed(seed)
        results = (function(*inputs), inputs)
        return tree_leaves(tree_map_only(torch.Tensor, torch.Tensor.to_dense, results))

    try:
        want = run(model)
    except Exception:
        return False  # Some samples need a GPU, and others cannot be made smaller.
    is_random = not torch.equal(
        torch.get_rng_state(), torch.default_generator.manual_seed(0).get_state()
    )
    got = run(lambda *inputs: door(model, inputs))
    assert list(map(_type_of, got)) == list(map(_type_of, want)), (
        f"gives {list(map(_type_of, got))}, not {list(map(_type_of, want))}"
    )
    if entry.name in UNINITIALISED:
        return True
    if is_random:
        draws = [run(model, seed=seed) for seed in range(DRAWS)]
        for result, *others in zip(got, *draws, strict=True):
            _check_range(result, torch.stack(others))
        return True
    may_tie = not sample.kwargs.get("stable")
    if may_tie and entry.name in WITH_POSITIONS and len(got) == 3:
        _check_positions(*got, _dimension(entry, sample))
        want[1] = got[1]
    if may_tie and entry.name == "argsort":
        dim = _dimension(entry, sample)
        _check_positions(got[1].gather(dim, want[0]), *got, dim)
        want[0] = got[0]

    @functools.cache
    def exact():
        return run(model, [x.double() if x.is_floating_point() else x for x in tensors])

    for i, (result, eager) in enumerate(zip(got, want, strict=True)):
        _check_values(result, eager, lambda i=i: exact()[i], _declared_tolerance(entry, dtype))
    return True


def _is_size(value):
    return isinstance(value, torch.Size)


def _type_of(value):
    return (value.dtype, list(value.shape)) if isinstance(value, torch.Tensor) else type(value)


def _declared_tolerance(entry, dtype):
    """The largest (rtol, atol) that the entry declares for this type on the CPU."""
    found = [(0, 0)]
    for each in entry.decorators:
        is_scoped = isinstance(each, DecorateInfo)
        if is_scoped and not (each.active_if and each.device_type in (None, "cpu")):
            continue
        for override in each.decorators if is_scoped else [each]:
            if isinstance(override, toleranceOverride) and dtype in override.d:
                found.append((override.d[dtype].rtol, override.d[dtype].atol))
            elif isinstance(override, precisionOverride) and dtype in override.d:
                found.append((0, override.d[dtype]))
    return tuple(map(max, zip(*found, strict=True)))


def _check_values(got, want, exact, declared):
    if not isinstance(want, torch.Tensor) or not want.is_floating_point():
        return torch.testing.assert_close(got, want, equal_nan=True)
    rtol, atol = map(max, default_tolerances(want), declared)
    near = got.isclose(want, rtol, atol, equal_nan=True)
    if not near.all():
        error = (want - exact()).abs().nan_to_num(0, 0, 0).max().item()
        near |= got.double().isclose(exact().double(), rtol, atol + error, equal_nan=True)
    torch.testing.assert_close(got.where(~near, want), want, rtol=rtol, atol=atol, equal_nan=True)


def _check_range(got, draws):
    """Whatever holds of every element of every eager draw must hold of ours."""
    if (draws == draws[0]).all():
        return torch.testing.assert_close(got, draws[0])
    for holds in RANGES:
        assert holds(got.double()).all() or not holds(draws.double()).all(), "out of range"


def _dimension(entry, sample):
    place = int(entry.name in ("kthvalue", "topk"))
    return sample.args[place] if len(sample.args) > place else sample.kwargs.get("dim", -1)


def _check_positions(values, positions, source, dim):
    if positions.dim() < source.dim():
        values, positions = values.unsqueeze(dim), positions.unsqueeze(dim)
    torch.testing.assert_close(source.gather(dim, positions), values, equal_nan=True)
    assert source.dim() == 0 or positions.sort(dim).values.diff(dim=dim).all(), "a position repeats"
