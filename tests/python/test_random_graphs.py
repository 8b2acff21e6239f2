"""Random programs, compiled once and run at random sizes, against eager PyTorch."""

import pytest
import torch

import supple
from host import TARGETS, fenced
from random_programs import PROBES, Program

SIZES = [0, 1, 1, 2, 3, 4, 5, 8, 16, 17, 33]
CALLS = 6
EAGER_ERRORS = (RuntimeError, IndexError, ValueError)


def compile_program(program, target):
    """Half of the programs get fixed sizes where they can, since those reach other rewrites."""
    dynamic_shapes = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if size in PROBES[0]}
        for _, shape in program.inputs.values()
    ]
    return supple.compile(
        program.function(),
        program.arguments(PROBES[0]),
        dynamic_shapes=program.random.choice([None, dynamic_shapes]),
        target=target,
    )


def check_call(program, module, arguments):
    try:
        values = program.run([argument.clone() for argument in arguments])
    except EAGER_ERRORS:
        # Supple gives some of these their natural meaning, such as an empty result.
        try:
            module(*arguments)
        except supple.InputError as error:
            assert "internal" not in str(error).lower()
        return
    results = module(*arguments)
    # An error is in proportion to the largest number that went into it.
    scale = max(
        float(value.double().nan_to_num(0, 0, 0).abs().max()) if value.numel() else 0
        for value in values.values()
        if isinstance(value, torch.Tensor)
    )
    for name, got in zip([*program.outputs, *program.inputs], [*results, *arguments], strict=True):
        tolerance = 0 if program.is_exact(name) else 2e-5 * max(scale, 1)
        torch.testing.assert_close(
            got, values[name], rtol=0, atol=tolerance, equal_nan=True, msg=f"{name}: {{}}".format
        )


def check_program(seed):
    torch.manual_seed(seed)
    program, target = Program(seed), TARGETS[seed % len(TARGETS)]
    sizes = PROBES[0]
    try:
        module = compile_program(program, target)
        for _ in range(CALLS):
            check_call(program, module, [fenced(each) for each in program.arguments(sizes)])
            sizes = {name: program.random.choice(SIZES) for name in sizes}
    except (AssertionError, supple.Error) as error:
        raise AssertionError(f"seed {seed}, {target}, {sizes}\n{program}\n{error}") from error


@pytest.mark.parametrize("seed", range(400))
def test_random_program(seed):
    check_program(seed)


@pytest.mark.full
@pytest.mark.parametrize("first_seed", range(1000, 4000, 100))
def test_many_random_programs(first_seed):
    for seed in range(first_seed, first_seed + 100):
        print(f"seed {seed}")  # In case the process dies.
        check_program(seed)
