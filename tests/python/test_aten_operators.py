"""Each ATen operator against eager PyTorch. A case is one line of a `*_cases.py` file."""

import contextlib
import functools
import importlib
import inspect
import math
from pathlib import Path

import pytest
import torch

import supple
from aten_cases import DECOMPOSED
from host import fenced
from supple._torch.recording import Recording

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("*_cases.py"))
    for case in importlib.import_module(path.stem).CASES
]
SIZES = [(5, 7), (1, 1), (0, 3), (3, 0), (1, 18), (4, 1), (19, 35)]
SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 100.0, -100.0]


def special(*shape):
    return torch.tensor(SPECIAL)[torch.randint(len(SPECIAL), shape)]


def nonzero(*shape):
    return torch.randint(1, 9, shape) * (torch.randint(2, shape) * 2 - 1)


# A case's parameters choose its inputs by their names.
INPUTS = {
    "x": torch.randn,
    "y": torch.randn,
    "special": special,
    "odd": special,
    "positive": lambda m, n: torch.rand(m, n) + 0.1,
    "row": lambda m, n: torch.randn(n),
    "column": lambda m, n: torch.randn(m, 1),
    "scalar": lambda m, n: torch.randn((), dtype=torch.float64),
    "double": lambda m, n: torch.randn(m, n, dtype=torch.float64),
    "half": lambda m, n: torch.randn(m, n).half(),
    "bfloat": lambda m, n: torch.randn(m, n).bfloat16(),
    "i": lambda m, n: torch.randint(-20, 20, (m, n)),
    "j": nonzero,
    "i32": lambda m, n: nonzero(m, n).int(),
    "i8": lambda m, n: torch.randint(-128, 128, (m, n), dtype=torch.int8),
    "u8": lambda m, n: torch.randint(256, (m, n), dtype=torch.uint8),
    "p": lambda m, n: torch.rand(m, n) < 0.5,
    "q": lambda m, n: torch.rand(m, n) < 0.5,
    "ids": lambda m, n: torch.randint(max(n, 1), (m, n)),
    "running": lambda m, n: torch.rand(2, 4) + 0.5,
    "stack": lambda m, n: torch.randn(2, m, n),
    "signal": lambda m, n: torch.randn(m, 4, n),
    "image": lambda m, n: torch.randn(2, 4, m, n),
    "video": lambda m, n: torch.randn(2, 4, 3, m, n),
}


def name_of(case):
    return inspect.getsourcelines(case)[0][0].strip().partition(": ")[2].rstrip(",")


def inputs_for(case, sizes):
    return tuple(fenced(INPUTS[name](*sizes)) for name in inspect.signature(case).parameters)


@functools.cache
def compiled(case):
    """The module, and the names in the table that its recording reached."""
    reached, call = set(), Recording.call

    def spy(self, name, /, **arguments):
        reached.update([name, name.removesuffix("_")])
        return call(self, name, **arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recording, "call", spy)
        return supple.compile(case, inputs_for(case, SIZES[0])), reached


@pytest.mark.filterwarnings("ignore:.*degrees of freedom", "ignore:.*(in beta|deprecated)")
@pytest.mark.parametrize("case", CASES + DECOMPOSED, ids=name_of)
def test_operator(case):
    module, _ = compiled(case)
    for sizes in SIZES:
        inputs = inputs_for(case, sizes)
        eager_inputs = tuple(tensor.clone() for tensor in inputs)
        try:
            want = case(*eager_inputs)
        except (RuntimeError, IndexError, ValueError):
            assert min(sizes) <= 1, "eager PyTorch must run a case at ordinary sizes"
            # Supple may give these their natural meaning, such as an empty result.
            with contextlib.suppress(supple.InputError):
                module(*inputs)
            continue
        torch.testing.assert_close(
            (module(*inputs), inputs),
            (want, eager_inputs),
            equal_nan=True,
            msg=f"at sizes {sizes}: {{}}".format,
        )


def test_every_operator_has_a_case():
    reached = set().union(*(compiled(case)[1] for case in CASES))
    # A placeholder asks for its offset itself.
    assert not set(supple._core.aten_operators()) - reached - {"sym_storage_offset"}


def test_an_empty_batch_may_have_empty_images():
    def convolve(x):
        return torch.conv2d(x, torch.ones(2, 3, 3, 3), padding=2)

    module = supple.compile(convolve, torch.ones(1, 3, 4, 4))
    assert module(torch.ones(0, 3, 0, 4)).shape == convolve(torch.ones(0, 3, 0, 4)).shape
    with pytest.raises(supple.InputError, match="cannot convolve"):
        module(torch.ones(1, 3, 0, 4))


def test_integer_division_never_traps():
    least = torch.iinfo(torch.int64).min
    a, b = torch.tensor([7, -7, least]), torch.tensor([0, 0, -1])
    module = supple.compile(lambda a, b: (a.div(b, rounding_mode="trunc"), a // b, a % b), (a, b))
    assert [each.tolist() for each in module(a, b)] == [[0, 0, least], [0, 0, least], [0, 0, 0]]
