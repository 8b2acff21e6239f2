"""Models as the real `iree-import-onnx` and torch-mlir write them, against their usual runtimes."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
import torchvision
import transformers
from torch import nn

import supple
from onnx_models import assert_agrees, floats, parse

pytestmark = pytest.mark.full

SMALL = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}


class Calling(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def transformer(name, **options):
    config = transformers.AutoConfig.for_model(name, **SMALL, use_cache=False, **options)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    # torch-mlir's importer finds only the buffers that a state dictionary has.
    for part in model.modules():
        part._non_persistent_buffers_set.clear()
    return Calling(lambda x, net: net(x)[0], model)


def recurrent(kind, **options):
    return Calling(lambda x, net: net(x)[0], kind(16, 8, batch_first=True, **options))


def unet():
    def forward(x, down, norm, up, last):
        middle = nn.functional.silu(norm(down(nn.functional.pad(x, [1] * 4, "reflect"))))
        wide = nn.functional.interpolate(up(middle), size=x.shape[2:], mode="bilinear")
        return last(torch.cat([x, wide], 1))

    parts = nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ConvTranspose2d(8, 4, 2, 2)
    return Calling(forward, *parts, nn.Conv2d(7, 2, 1))


# Each gives inputs at several shapes, of which the first is the example.
def images():
    return [torch.randn(2, 3, 64, 64), torch.randn(1, 3, 64, 64), torch.randn(3, 3, 64, 64)]


def tokens():
    return [torch.randint(1, 50, shape) for shape in [(2, 7), (1, 1), (3, 12)]]


def vectors():
    return [torch.randn(*shape, 16) for shape in [(2, 7), (1, 1), (3, 12)]]


def vision(name, **options):
    """The statistics are those of the inputs, or else the signal would fade to nothing."""
    model = torchvision.models.get_model(name, num_classes=10, **options)
    for part in model.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = 1
    model(torch.randn(16, 3, 64, 64))
    return model


NETWORKS = {
    "resnet18": (lambda: vision("resnet18"), images),
    "mobilenet_v2": (lambda: vision("mobilenet_v2", width_mult=0.25), images),
    "mobilenet_v3": (lambda: vision("mobilenet_v3_small"), images),
    "squeezenet": (lambda: vision("squeezenet1_1"), images),
    "shufflenet": (lambda: vision("shufflenet_v2_x0_5"), images),
    "unet": (unet, images),
    "vit": (lambda: transformer("vit", image_size=64, patch_size=16), images),
    "convnext": (
        lambda: transformer("convnext", hidden_sizes=[8] * 4, depths=[1] * 4),
        images,
    ),
    "bert": (lambda: transformer("bert"), tokens),
    "gpt2": (lambda: transformer("gpt2"), tokens),
    "llama": (lambda: transformer("llama", num_key_value_heads=1), tokens),
    "encoder": (lambda: nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), vectors),
}
RECURRENT = {
    "lstm": (lambda: recurrent(nn.LSTM, num_layers=2, bidirectional=True), vectors),
    "gru": (lambda: recurrent(nn.GRU), vectors),
}
GRAPHS = {
    "if": """(float[n, 4] x) => (float[n, m] y) {
        zero = Constant<value = float {0}>()
        total = ReduceSum<keepdims = 0>(x)
        positive = Greater(total, zero)
        y = If(positive) <
            then_branch = a () => (float[n, m] p) { p = MatMul(x, w) },
            else_branch = b () => (float[n, m] q) { q = Concat<axis = 1>(x, x) }>
    }""",
    "loop": """(float[n, 4] x) => (float[n, 4] y, float[n] sums) {
        n = Size(x)
        on = Constant<value = bool {1}>()
        y, sums = Loop(n, on, x) <body = g (int64 i, bool c, float[n, 4] a)
            => (bool d, float[n, 4] b, float s) {
            d = Identity(c)
            t = MatMul(a, w)
            b = Softsign(t)
            s = ReduceMax<keepdims = 0>(b)
        }>
    }""",
    "scan": """(float[n, 4] x) => (float[4] last, float[n, 4] all) {
        start = Constant<value = float[4] {1, 2, 3, 4}>()
        last, all = Scan(start, x) <num_scan_inputs = 1, body = g (float[4] h, float[4] row)
            => (float[4] next, float[4] out) {
            t = Add(h, row)
            next = Tanh(t)
            out = MatMul(next, w)
        }>
    }""",
    "filter": """(float[n, 4] x) => (int64[2, k] where, float[n, 2] best, int64[n, 2] at) {
        mask = Cast<to = 9>(x)
        where = NonZero(mask)
        two = Constant<value_ints = [2]>()
        best, at = TopK(x, two)
    }""",
    "sequence": """(float[n, 4] x) => (float[4, n, 1] y) {
        parts = SplitToSequence<axis = 1>(x)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(parts)
    }""",
    "function": """(float[n, 4] x) => (float[n, 4] y) {
        y = MeanVarianceNormalization<axes = [1]>(x)
    }""",
    "quantized": """(float[n, 4] x) => (float[n, 4] y) {
        scale = Constant<value = float {0.05}>()
        zero = Constant<value = uint8 {128}>()
        q = QuantizeLinear(x, scale, zero)
        r = DequantizeLinear(q, scale, zero)
        y = MatMul(r, w)
    }""",
    "microsoft": """(float[n, 4] x) => (float[n, 4] y) {
        t = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(x, w)
        y = com.microsoft.FastGelu(t)
    }""",
}


def varying_axes(example):
    return [0] if example.dim() == 4 else [0, 1]


def converted(folder):
    tool = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
    subprocess.run([*tool, folder / "model.onnx", "-o", folder / "model.mlir"], check=True)
    return supple.compile(folder / "model.mlir")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NETWORKS | RECURRENT)
def test_networks_through_iree_import_onnx(name, tmp_path):
    import onnxruntime

    build, inputs = (NETWORKS | RECURRENT)[name]
    model, calls, path = build().eval(), inputs(), tmp_path / "model.onnx"
    axes = {axis: f"n{axis}" for axis in varying_axes(calls[0])}
    options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": axes}}
    if name in ("bert", "gpt2", "llama", "encoder"):
        options = {"dynamic_shapes": (axes,), "external_data": False}
    torch.onnx.export(model, (calls[0],), path, **options)
    module, session = converted(tmp_path), onnxruntime.InferenceSession(path)
    for x in calls:
        (expected,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
        np.testing.assert_allclose(module(x.numpy()), expected, 1e-3, 1e-4, strict=True)


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_through_iree_import_onnx(name, tmp_path):
    model = parse(GRAPHS[name], w=floats(4, 4))
    if name == "microsoft":
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, tmp_path / "model.onnx")
    module = converted(tmp_path)
    for x in [floats(1, 4), floats(5, 4), -floats(5, 4)]:
        assert_agrees(module, model, x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NETWORKS)
def test_networks_through_torch_mlir(name, tmp_path):
    """As imported, in the generic form with locations, and after torch-mlir's own lowering."""
    from torch_mlir import fx

    build, inputs = NETWORKS[name]
    model, calls = build().eval(), inputs()
    axes = dict.fromkeys(varying_axes(calls[0]), torch.export.Dim.DYNAMIC)
    program = torch.export.export(model, (calls[0],), dynamic_shapes=(axes,))
    raw = fx.export_and_import(program, import_symbolic_shape_expressions=True).operation
    lowered = fx.export_and_import(program, output_type="torch")
    for text in [raw, raw.get_asm(enable_debug_info=True, print_generic_op_form=True), lowered]:
        (tmp_path / "model.mlir").write_text(str(text))
        module = supple.compile(tmp_path / "model.mlir")
        for x in calls:
            torch.testing.assert_close(module(x), model(x), rtol=1e-3, atol=1e-4)
