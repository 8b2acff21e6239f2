"""`pip install .` into a new environment, which has neither torch nor onnx."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import supple

CALLER = """
import numpy, supple, sys
assert supple.__file__.startswith(sys.prefix)
print(supple.load("double.supple")(numpy.arange(3, dtype="float32")))
"""
TORCH_CALLER = """
import sys, torch
result = torch.compile(lambda x: x * 2, backend="supple")(torch.ones(2))
supple = sys.modules["supple"]
assert supple.__file__.startswith(sys.prefix)
print(result.tolist(), supple.stats().compilations)
"""


@pytest.mark.full
def test_pip_installs_the_package_and_the_program(tmp_path):
    supple.compile(lambda x: x * 2, (torch.ones(2),)).save(tmp_path / "double.supple")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", Path(__file__).parents[2])
    assert run("env/bin/python", "-c", CALLER) == "[0. 2. 4.]\n"
    assert "(x: f32[x_0]) -> f32[x_0]" in run("env/bin/supple", "inspect", "double.supple")

    # The new environment now borrows PyTorch, and finds the back end by the installed entry point.
    environment["PYTHONPATH"] = str(Path(torch.__file__).parents[1])
    assert run("env/bin/python", "-c", TORCH_CALLER) == "[2.0, 2.0] 1\n"
