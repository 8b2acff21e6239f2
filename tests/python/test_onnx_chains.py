"""Very long chains of operators, which must cost linear time and little stack."""

import resource

import numpy as np
import onnx
import pytest

from onnx_models import floats, parse
from program import supple

END = np.iinfo(np.int64).max
CONSTANTS = {"zero": [0], "one": [1], "last": [-1], "end": [END], "start": [-END - 1]}
CONSTANTS |= {
    "pads": [1, 0, 0, 0],
    "swap": np.eye(4, dtype=np.float32)[::-1],
    "minus": -np.ones((), np.float32),
}

# Each link as ONNX and as NumPy, and a length that compiles in about a second.
LINKS = {
    "elementwise": ("{y} = Mul({x}, minus)", np.negative, 20_000),
    "shared": ("{y} = Max({x}, {x})", lambda x: x, 20_000),
    "matmul": ("{y} = MatMul({x}, swap)", lambda x: x[:, ::-1], 4000),
    "flip": ("{y} = Slice({x}, last, start, zero, last)", lambda x: x[::-1], 8000),
    "tail": ("{y} = Slice({x}, one, end, zero)", lambda x: x[1:], 4000),
    "crop": ("{y} = Slice({x}, one, last, zero)", lambda x: x[1:-1], 2000),
    "pad": ("{y} = Pad({x}, pads)", lambda x: np.pad(x, [(1, 0), (0, 0)]), 2000),
    "shape": ("{y}s = Shape({x}) {y} = Expand({x}, {y}s)", lambda x: x, 20_000),
}


def compile_chain(link, length):
    """Returns the processor time, which other work on the machine hardly changes."""
    body = " ".join(link.format(x=f"v{i}", y=f"v{i + 1}") for i in range(length))
    onnx.save(parse(f"(float[n, 4] v0) => (v{length}) {{ {body} }}", **CONSTANTS), "chain.onnx")

    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))

    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    supple("compile", "chain.onnx", "--threads", 1, preexec_fn=limit_stack)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@pytest.mark.parametrize("name", LINKS)
def test_a_long_chain_is_right(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    link, function, length = LINKS[name]
    compile_chain(link, length + 1)
    x = floats(4100, 4)
    np.save("x.npy", x)
    supple("run", "chain.supple", "-i", "x.npy", "-o", "y.npy", "--threads", 1)
    for _ in range(length + 1):
        x = function(x)
    np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)


@pytest.mark.full
@pytest.mark.parametrize("name", LINKS)
def test_time_grows_linearly(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    link, _, length = LINKS[name]
    # Eight times the length would take 64 times as long, were it quadratic.
    assert compile_chain(link, 4 * length) < 20 * compile_chain(link, length // 2)
