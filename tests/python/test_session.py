"""`supple.InferenceSession` and `supple.onnx_backend`, beside ONNX Runtime's own."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import supple
from onnx_models import floats, parse


@pytest.fixture
def model():
    made = parse(
        """(float[batch, 3] x, int64[?] ids, float[3] bias) => (float[batch, 3] y, float[?, 3] z) {
          y = Add(x, bias) z = Gather(y, ids) }""",
        bias=floats(3),
    )
    made.producer_name, made.model_version = "maker", 7
    made.graph.input[0].name = made.graph.node[0].input[0] = "pixel values:0/é"
    onnx.helper.set_model_props(made, {"labels": "a,b"})
    return made


FEED = {"ids": np.array([1, -1, 0]), "pixel values:0/é": floats(4, 3)}


@pytest.fixture(params=["path", "bytes"])
def sessions(request, model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    source = tmp_path / "m.onnx" if request.param == "path" else model.SerializeToString()
    made = []
    for package in (supple, onnxruntime):
        options = package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.graph_optimization_level = package.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = package.ExecutionMode.ORT_SEQUENTIAL
        made.append(package.InferenceSession(source, options, providers=["CPUExecutionProvider"]))
    return made


@pytest.mark.parametrize("names", [None, [], ["z"], ["z", "y"]])
@pytest.mark.parametrize("more", [{}, {"bias": floats(3) * 5}, {"ids": [2, 2]}])
def test_run(sessions, names, more):
    ours, theirs = (session.run(names, FEED | more) for session in sessions)
    assert type(ours) is list
    for got, want in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_descriptions(sessions):
    def described(session):
        meta = session.get_modelmeta()
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        return (
            [[(each.name, each.type, each.shape) for each in nodes] for nodes in lists],
            (meta.producer_name, meta.graph_name, meta.version, meta.custom_metadata_map),
            session.get_providers(),
        )

    assert described(sessions[0]) == described(sessions[1])


def test_a_provider_that_is_not_there_leaves_the_cpu(model):
    providers = ["TensorrtExecutionProvider", ("OpenVINOExecutionProvider", {})]
    session = supple.InferenceSession(model.SerializeToString(), providers=providers)
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (["w"], FEED, "no output 'w'"),
        (None, FEED | {"extra": floats(1)}, "no input 'extra'"),
        (None, {"ids": FEED["ids"]}, "'pixel values:0/é' is missing"),
        (None, FEED | {"ids": floats(2)}, "'ids' must be int64, but is float32"),
        (None, FEED | {"ids": [[1], [1, 2]]}, "'ids' is no tensor of int64"),
    ],
)
def test_bad_calls(model, names, feed, message):
    with pytest.raises(supple.InputError, match=message):
        supple.InferenceSession(model.SerializeToString()).run(names, feed)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>Not found</html>", "is not an ONNX model"),
        (parse("(float[n] x) => (y) { y = Neg(x) }").SerializeToString()[:30], "truncated, at 30"),
    ],
)
def test_files_that_are_no_model(content, message):
    with pytest.raises(supple.CompileError, match=message):
        supple.InferenceSession(content)


def test_external_data_behind_symbolic_links(model, tmp_path):
    """The Hugging Face cache keeps each file as a link into a folder of blobs."""
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    saved = tmp_path / "blobs/m.onnx"
    onnx.save(model, saved, save_as_external_data=True, location="m.data", size_threshold=0)
    for name, blob in (("m.onnx", "1f"), ("m.data", "2e")):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    (y,) = supple.InferenceSession(tmp_path / "snapshot/m.onnx").run(["y"], FEED)
    np.testing.assert_array_equal(y, floats(4, 3) + floats(3))


def test_backend(model):
    outputs = supple.onnx_backend.run_model(model, [floats(4, 3), FEED["ids"]])
    np.testing.assert_array_equal(outputs["z"], outputs[0][FEED["ids"]])
    node = onnx.helper.make_node("Neg", ["a"], ["b"])
    np.testing.assert_array_equal(supple.onnx_backend.run_node(node, [floats(2)])[0], -floats(2))


def test_a_session_needs_neither_torch_nor_onnx(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    program = """import sys, supple
supple.InferenceSession("m.onnx").run(None, {"ids": [0], "pixel values:0/é": [[1, 2, 3]]})
assert not {"torch", "onnx"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
