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


@pytest.mark.parametrize(
    "flags",
    [
        "--iree-hal-target-backends=llvm-cpu --iree-llvmcpu-target-cpu=host --iree-input-type=onnx",
        "--iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu",
        "-iree-hal-target-backends=llvm-cpu -mlir-disable-threading",
        "--mlir-disable-threading",
    ],
)
def test_command_lines_written_for_iree(flags):
    supple("compile", *flags.split(), "model.onnx", "-o", "model.vmfb")
    assert_runs("model.vmfb")


@pytest.mark.parametrize("dashes", ["-", "--"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_the_graph_is_printed_for_mlirs_flags(dashes, when):
    printed = supple("compile", "model.onnx", f"{dashes}mlir-print-ir-{when}-all").stderr
    assert set(re.findall(r"# IR (\w+)", printed)) == {when}


def test_demoted_integers_never_wrap():
    text = (
        "(int64[n] x) => (half, sum) { wide = Add(x, big) half = Div(wide, big) sum = Add(x, x) }"
    )
    onnx.save(parse(text, big=2**40), "wide.onnx")
    supple("compile", "wide.onnx", "--iree-input-demote-i64-to-i32")
    assert "(x: i32[n]) -> (i32[n], i32[n])" in supple("inspect", "wide.supple").stdout
    for x in [np.int32([-(2**30), 0, 2**30 - 1]), np.int32([])]:
        np.save("x.npy", x)
        supple("run", "wide.supple", "-i", "x.npy", "-o", "half.npy", "-o", "sum.npy")
        np.testing.assert_array_equal(np.load("half.npy"), np.int32(x >= 0), strict=True)
        np.testing.assert_array_equal(np.load("sum.npy"), x + x, strict=True)
    for value in [2**30, -(2**30) - 1]:
        problem = supple("run", "wide.supple", "-i", f"2xi32=0 {value}", status=1).stderr
        assert f"output 1: the value {2 * value} does not fit in int32" in problem


def test_a_constant_result_that_cannot_be_demoted_is_refused():
    onnx.save(parse("(float[n] x) => (y) { y = Identity(big) }", big=2**40), "wide.onnx")
    command = ["run", "wide.onnx", "--iree-input-demote-i64-to-i32", "-i", "1xf32"]
    assert f"{2**40} does not fit" in supple(*command, status=1).stderr


@pytest.mark.parametrize("demote", [False, True])
def test_inputs_are_the_example_for_a_model_that_needs_one(demote):
    text = "(float[n, m] x, int64[1] axes) => (y) { y = Unsqueeze(x, axes) }"
    onnx.save(parse(text), "axes.onnx")
    flags, axes = (["--iree-input-demote-i64-to-i32"], "1xi32") if demote else ([], "1xi64")
    assert "--input" in supple("compile", "axes.onnx", *flags, status=1).stderr
    inputs = ["-i", "x.npy", "-i", f"{axes}=1"]
    assert "f32[3, 1, 4]" in supple("run", "axes.onnx", *flags, *inputs).stdout
    supple("compile", "axes.onnx", *flags, *inputs)
    assert "f32[5, 1, 2]" in supple("run", "axes.supple", "-i", "5x2xf32", *inputs[2:]).stdout


def test_a_named_input_overrides_an_initializer():
    model = parse("(float[2] w, float[2] x) => (y) { y = Sub(x, w) }", w=np.float32([1, 2]))
    onnx.save(model, "old.onnx")
    for extra, expected in [([], [9, 8]), (["-i", "w=2xf32=3 4"], [7, 6])]:
        supple("run", "old.onnx", "-i", "2xf32=10", *extra, "-o", "y.npy")
        assert np.load("y.npy").tolist() == expected


def test_a_sequence_is_given_item_by_item():
    text = "(seq(float[n]) s) => (y) { y = ConcatFromSequence<axis = 0>(s) }"
    onnx.save(parse(text), "items.onnx")
    supple("run", "items.onnx", "-i", "s.1=1xf32=3", "-i", "s.0=2xf32=1 2", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [1, 2, 3]


@pytest.fixture
def difference():
    """A module for a - "b=c", and its inputs in each kind of file."""
    model = parse("(float[n, 2] a, float[n, 2] b) => (y) { y = Sub(a, b) }")
    model.graph.input[1].name = model.graph.node[0].input[1] = "b=c"
    onnx.save(model, "sub.onnx")
    supple("compile", "sub.onnx")
    a, b = np.float32([[5, 7], [9, 11]]), np.float32([[1, 2], [3, 4]])
    np.save("a.npy", a)
    np.save("b=1.npy", b)
    np.savez("ordered.npz", a, b)
    np.savez_compressed("named.npz", **{"b=c": b, "a": np.asfortranarray(a)})
    np.savez("one.npz", other=a)
    onnx.save_tensor(onnx.numpy_helper.from_array(a, "unheard"), "a.pb")
    onnx.save_tensor(onnx.helper.make_tensor("b=c", 1, b.shape, b.flatten()), "b.pb")
    return a - b


def test_inputs_by_name_and_in_every_form(difference):
    for inputs in [
        ["@a.npy", "b=1.npy"],
        ["b=c=b=1.npy", "a=a.npy"],
        ["b=c=b=1.npy", "a.npy"],
        ["ordered.npz"],
        ["named.npz"],
        ["a=one.npz", "2x2xf32=[1 2][3 4]"],
        ["b.pb", "a.pb"],
        ["b=c=2x2xf32=[[1, 2.0], [+3, 4e0]]", "2x2xf32=5,7,9,11"],
    ]:
        supple("run", "sub.supple", *(f"--input={each}" for each in inputs), "-o", "y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), difference, str(inputs), strict=True)


def test_inputs_that_do_not_fit_are_refused(difference):
    Path("empty.pb").touch()
    for inputs, problem in [
        (["c=a.npy", "a.npy"], "no input 'c'; its inputs are a, b=c"),
        (["a=a.npy", "a=a.npy"], "'a' is given twice"),
        (["a=a.npy"], "'b=c' is missing"),
        (["a=named.npz"], "one name to 2 arrays"),
        (["a=missing.npy"], "missing.npy: No such file"),
        (["2x2xf32=1 2 3"], "4 elements, but it has 3 values"),
        (["2xi8=1 128"], "'128' is not a value of type i8"),
        (["2xf16=1 70000"], "'70000' is not a value of type f16"),
        (["2xf33=[1 2]"], "no literal"),
        (["9999999999x9999999999xf32"], "cannot read"),
        (["empty.pb"], "not an ONNX tensor"),
    ]:
        arguments = [f"--input={each}" for each in inputs]
        assert problem in supple("run", "sub.supple", *arguments, status=1).stderr


def test_a_damaged_archive_or_tensor_is_refused(difference):
    for name in ["named.npz", "ordered.npz", "a.pb"]:
        content = Path(name).read_bytes()
        flipped = [content[:80] + bytes([content[80] ^ 1]) + content[81:]] if "z" in name else []
        for each in flipped + [content[:length] for length in range(2, len(content), 23)]:
            Path(name).write_bytes(each)
            assert f"cannot read {name}" in supple("run", "sub.supple", "-i", name, status=1).stderr


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("f64=-0.1", np.float64(-0.1)),
        ("3xi1=true 0 1", np.array([True, False, True])),
        ("2xui64=0 18446744073709551615", np.uint64([0, 2**64 - 1])),
        ("2xsi8=-128 127", np.int8([-128, 127])),
        ("6xf16=0 0.1 6e-8 65504 2049 -inf", np.float16([0, 0.1, 6e-8, 65504, 2049, -np.inf])),
        ("2x0xf32=", np.zeros((2, 0), np.float32)),
    ],
)
def test_literals(literal, expected):
    copy_through(np.asarray(expected))
    supple("run", "copy.ir", "-i", literal, "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_a_failing_pass_names_the_node_and_can_be_replayed():
    """Folding the maximum needs a product that no memory holds."""
    text = """(float[n] x) => (y) {
        a = Relu(x)
        tall = ConstantOfShape(shape)
        wide = Transpose(tall)
        product = MatMul(tall, wide)
        [culprit] top = ReduceMax<keepdims = 0>(product)
        y = Add(a, top)
    }"""
    onnx.save(parse(text, shape=[2**23, 2]), "huge.onnx")
    first = supple("compile", "huge.onnx", "--reproducer", "failure.ir", status=1).stderr
    assert "in the pass fold-constants: ReduceMax at node 'culprit': " in first
    assert "`supple opt failure.ir`" in first
    assert supple("opt", "failure.ir", status=1).stderr in first
    supple("compile", "model.onnx", "--reproducer", "unneeded.ir")
    assert not Path("unneeded.ir").exists()


def test_dimension_names_can_be_ignored():
    onnx.save(parse("(float[n] a, float[n] b) => (y) { y = Concat<axis = 0>(a, b) }"), "two.onnx")
    np.save("a.npy", floats(2))
    np.save("b.npy", floats(3))
    inputs = ["-i", "a.npy", "-i", "b.npy"]
    supple("compile", "two.onnx")
    assert (
        "named 'n' have the sizes 2 and 3" in supple("run", "two.supple", *inputs, status=1).stderr
    )
    supple("compile", "two.onnx", "--ignore-dimension-names")
    assert "f32[5]" in supple("run", "two.supple", *inputs).stdout
    assert "f32[5]" in supple("run", "two.onnx", *inputs).stdout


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
        "compile model.onnx --iree-hal-target-backends=vulkan-spirv",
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
