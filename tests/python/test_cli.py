"""The `supple` program."""

import re
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_models import floats, parse
from program import supple

WEIGHTS = floats(4, 6)
NEGATE = (
    'size n\n%x: f32[n] = input() sizes=[n] "x" # any length\n%y: f32[n] = neg(%x)\noutput %y\n'
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Each test runs in a folder with model.onnx, and its input x.npy."""
    monkeypatch.chdir(tmp_path)
    text = "(float[n, 4] x) => (y, z) { y = MatMul(x, w) z = Relu(y) }"
    onnx.save(parse(text, w=WEIGHTS), "model.onnx")
    np.save("x.npy", floats(3, 4))


def assert_runs(model, rows=3):
    np.save("x.npy", floats(rows, 4))
    printed = supple("run", model, "--input", "x.npy", "--output", "y.npy", "-o", "z.npy").stdout
    assert f"output 1: f32[{rows}, 6] written to z.npy" in printed
    y = floats(rows, 4) @ WEIGHTS
    np.testing.assert_allclose(np.load("y.npy"), y, 1e-5, 1e-6, strict=True)
    np.testing.assert_allclose(np.load("z.npy"), y.clip(0), 1e-5, 1e-6, strict=True)


def test_compile_then_run_at_any_size():
    supple("compile", "model.onnx")
    Path("model.onnx").unlink()
    for rows in [0, 1, 50]:
        assert_runs("model.supple", rows)


def test_run_compiles_a_model_first():
    assert_runs("model.onnx")


def test_inspect_shows_a_module_for_another_machine():
    supple("compile", "model.onnx", "-o", "other.bin", "--target", "neon")
    printed = supple("inspect", "other.bin").stdout
    assert "for neon: (x: f32[n, 4]) -> (f32[n, 6], f32[n, 6])" in printed
    assert "kernel 0:" in printed


def test_bench_reports_calls_and_kernels():
    options = ["--seconds", 0.01, "--threads", 1, "--profile"]
    printed = supple("bench", "model.onnx", "-i", "x.npy", *options).stdout
    assert re.match(r"\d+ calls on 1 threads: median [\d.]+ ms.*\n +[\d.]+ ms .*matmul", printed)


@pytest.mark.parametrize("passes", [[], ["-p", "simplify"], ["-p", "simplify,all"]])
def test_opt_writes_a_graph_that_runs(passes):
    supple("opt", "model.onnx", *passes, "-o", "model.ir")
    assert_runs("model.ir")


def test_printed_graphs_can_be_studied_but_lack_their_weights():
    Path("printed.ir").write_text(supple("opt", "model.onnx").stdout)
    assert "packed_matmul" in supple("opt", "printed.ir", "-p", "all").stdout
    assert "kernel 0:" in supple("inspect", "printed.ir").stdout
    for command in [["compile"], ["run", "-i", "x.npy"], ["opt", "-o", "full.ir"]]:
        assert "left out" in supple(*command, "printed.ir", status=1).stderr


def test_the_graph_is_printed_around_each_pass():
    result = supple("compile", "model.onnx", "--print-ir-before-all", "--print-ir-after-all")
    assert result.stdout == ""
    dumps = re.findall(r"# IR (\w+) (\S+)\n(.*?)\n\n", result.stderr, re.DOTALL)
    assert [when for when, _, _ in dumps] == ["before", "after"] * (len(dumps) // 2)
    graphs = {(when, name): graph for when, name, graph in dumps}
    assert "packed_matmul" not in graphs["before", "pack-weights"]
    assert "packed_matmul" in graphs["after", "pack-weights"]
    for graph in graphs.values():
        Path("dump.ir").write_text(graph)
        assert supple("opt", "dump.ir").stdout.count("\n") == graph.count("\n") + 1
    assert "# IR before" not in supple("compile", "model.onnx", "--print-ir-after-all").stderr


def test_dimension_names_can_be_ignored():
    onnx.save(parse("(float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }"), "two.onnx")
    np.save("a.npy", floats(2))
    np.save("b.npy", floats(3))
    command = ["run", "two.onnx", "-i", "a.npy", "-i", "b.npy"]
    assert "named 'n' have the sizes 2 and 3" in supple(*command, status=1).stderr
    assert "f32[5]" in supple(*command, "--ignore-dimension-names").stdout


@pytest.mark.parametrize(
    "line",
    [
        "",
        "translate model.onnx",
        "compile",
        "compile model.onnx --fast",
        "compile model.onnx other.onnx",
        "compile model.onnx -o a -o b",
        "run model.onnx --threads 0",
        "run model.onnx --input",
        "bench model.onnx --seconds soon",
        "opt model.onnx --pass unheard",
    ],
)
def test_wrong_usage_is_status_2(line):
    result = supple(*line.split(), status=2)
    assert "--help" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("compile missing.onnx", "missing.onnx: No such file"),
        ("compile x.npy", "not an ONNX model"),
        ("compile model.onnx -o model.onnx", "the model itself"),
        ("compile model.onnx -o nowhere/model.supple", "cannot write nowhere/model.supple"),
        ("compile model.onnx --target abacus", "abacus"),
        ("inspect x.npy", "not a Supple module"),
        ("run model.onnx", "1 input"),
        ("run model.onnx -i x.npy -i x.npy", "1 input"),
        ("run model.onnx -i missing.npy", "missing.npy: No such file"),
        ("run model.onnx -i model.onnx", "not a .npy file"),
        ("run model.onnx -i x.npy -o a -o b -o c", "2 outputs, but 3 files"),
    ],
)
def test_a_refusal_is_status_1(line, problem):
    assert problem in supple(*line.split(), status=1).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "x.npy"]


def copy_through(x, version=None):
    """Has the program read `x` and write it again."""
    dtype = x.dtype.name
    Path("copy.ir").write_text(
        f'%x: {dtype}{list(x.shape)} = input() sizes={list(x.shape)} "x"\noutput %x'
    )
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    supple("run", "copy.ir", "-i", "x.npy", "-o", "y.npy")
    return np.load("y.npy")


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "<i4", ">i8", ">f2", "<f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_in_any_byte_and_memory_order(dtype, order):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
    np.testing.assert_array_equal(copy_through(x), x.astype(x.dtype.name), strict=True)


@pytest.mark.parametrize(
    ("shape", "version"), [((), (1, 0)), ((5,), (2, 0)), ((2, 0), (3, 0)), ((1,) * 32, None)]
)
def test_arrays_of_any_shape_and_format_version(shape, version):
    x = np.asarray(floats(*shape))
    np.testing.assert_array_equal(copy_through(x, version), x, strict=True)


@pytest.mark.parametrize(
    "x",
    [np.zeros(2, np.complex64), np.array(["a"]), np.array([None]), np.zeros(2, "i4, f4")],
    ids=lambda x: str(x.dtype),
)
def test_an_array_of_another_type_is_refused(x):
    np.save("x.npy", x)
    assert "cannot read x.npy" in supple("run", "model.onnx", "-i", "x.npy", status=1).stderr


def test_a_damaged_array_is_refused():
    supple("compile", "model.onnx")
    content = Path("x.npy").read_bytes()
    shapes = [b"(-3,-4), }", b"(3, 4    }", b"(4611686018427387904, 4)}"]
    damaged = [content.replace(b"(3, 4), }".ljust(len(shape)), shape) for shape in shapes]
    damaged += [content.replace(b"False", b"Maybe"), content.replace(b"shape", b"sizes")]
    for each in damaged + [content[:length] for length in range(0, len(content), 7)]:
        Path("x.npy").write_bytes(each)
        assert "cannot read x.npy" in supple("run", "model.supple", "-i", "x.npy", status=1).stderr


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-8", "\r")]
)
def test_graph_text_as_other_editors_save_it(encoding, newline):
    Path("plain.ir").write_text(NEGATE)
    Path("OTHER.IR").write_text(NEGATE, encoding, newline=newline)
    assert supple("opt", "OTHER.IR").stdout == supple("opt", "plain.ir").stdout


def test_graph_text_in_utf16_is_refused_as_such():
    Path("wide.ir").write_text(NEGATE, "utf-16")
    assert "UTF-8" in supple("opt", "wide.ir", status=1).stderr


def test_a_failed_save_leaves_the_old_file_whole():
    supple("compile", "model.onnx")
    old = Path("model.supple").read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    result = supple("compile", "model.onnx", status=1, preexec_fn=limit_file_size)
    assert "cannot write model.supple: File too large" in result.stderr
    assert Path("model.supple").read_bytes() == old
    assert len(list(Path().iterdir())) == 3


def test_output_that_cannot_be_written_is_a_failure():
    with open("model.onnx", "rb") as read_only:
        command = ["supple", "opt", "model.onnx"]
        result = subprocess.run(command, stdout=read_only, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "supple: cannot write to standard output\n")
