"""What the passes and fusion make of small graphs.

A file in tests/passes starts with `# opt:` and what to give `supple opt --pass`. Its graph follows,
then `# expect:` and the result as comments.
"""

import re
from pathlib import Path

import onnx
import pytest

from onnx_models import floats, parse
from program import supple

FILES = sorted((Path(__file__).parents[1] / "passes").glob("*.ir"))


def arguments_of(path):
    return path.read_text().splitlines()[0].removeprefix("# opt:").split()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_pass(path):
    expected = re.sub(r"(?m)^# ", "", path.read_text().split("# expect:\n")[1])
    assert supple("opt", path, "--pass", *arguments_of(path)).stdout == expected


def test_every_pass_has_a_file():
    passes = set(re.findall(r"(?m)^ +([a-z-]+): ", supple("opt", "--help").stdout)) - {"all"}
    assert passes == {arguments_of(path)[0] for path in FILES}


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[a, b] x", "t = Tanh(x) u = Transpose(t) y = Mul(u, u)"),
        ("float[a, b, c] x", "y = Softmax(x)"),
        ("float[a, b, c] x", "y = LogSoftmax(x)"),
        ("float[a, b, 16] x", "y = LayerNormalization(x, row, row)"),
        ("float[a, b, 16] x", "t = MatMul(x, matrix) u = Add(t, row) y = Gelu(u)"),
        (
            "float[n, h, w, 16] x",
            """first = Transpose<perm = [0, 3, 1, 2]>(x) c = Conv(first, filters, row)
            s = Add(c, first) r = Relu(s) y = Transpose<perm = [0, 2, 3, 1]>(r)""",
        ),
        (
            "float[a, b, 16] x",
            """s = Shape(x) a = Gather(s, zero) b = Gather(s, one) rows = Mul(a, b)
            flat = Concat<axis = 0>(rows, last) r = Reshape<allowzero = 1>(x, flat) y = Relu(r)""",
        ),
    ],
)
def test_is_one_kernel(tmp_path, inputs, body):
    weights = {"row": floats(16), "matrix": floats(16, 16), "filters": floats(16, 16, 1, 1)}
    model = parse(f"({inputs}) => (y) {{ {body} }}", zero=[0], one=[1], last=[16], **weights)
    onnx.save(model, tmp_path / "model.onnx")
    explanation = supple("inspect", tmp_path / "model.onnx").stdout
    assert len(re.findall(r"(?m)^  kernel \d+:", explanation)) == 1, explanation
