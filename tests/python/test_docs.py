"""The manual's examples run, and its generated page is current."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def first_block(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_example(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(first_block(page, "python"), {})
    assert list(tmp_path.glob("*.supple"))


def test_ir_example(tmp_path):
    (tmp_path / "example.ir").write_text(first_block("docs/ir.md", ""))
    report = subprocess.check_output(["supple", "inspect", tmp_path / "example.ir"], text=True)
    assert "-> f32[m + n]" in report


def test_operator_list_is_current():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/list_operators.py"], text=True)
    assert page == (ROOT / "docs/operators.md").read_text(), "run `make docs`"


def test_aten_parameters_are_current():
    script = ROOT / "scripts/list_aten_parameters.py"
    table = subprocess.check_output([sys.executable, script], text=True)
    assert table == (ROOT / "src/frontend/mlir/aten_parameters.inc").read_text(), "run `make docs`"
