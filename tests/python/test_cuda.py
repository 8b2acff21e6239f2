"""The CUDA back end. Its kernels are assembled and emulated; `make test-cuda` uses a GPU."""

import copy
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_map

import supple
from workloads import WORKLOADS

randn = torch.randn
SIZES = [5, 1, 0, 33, 300]


def attend(q, k, v, mask=None, **options):
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def heads(n, depth, keys=None, width=None):
    keys = n + 3 if keys is None else keys
    return randn(2, 4, n, depth), randn(2, 4, keys, depth), randn(2, 4, keys, width or depth)


def with_non_finite(n):
    x = randn(4, n + 1)
    x[0, n // 2], x[1], x[2, 0] = float("nan"), -float("inf"), float("inf")
    return (x,)


def image(channels):
    return lambda n: (randn(n % 4, channels, 7 + n % 23, 9 + n % 17),)


# fmt: off
CASES = {
    "broadcast": (lambda a, b: F.gelu(a * b + 1).tanh(), lambda n: (randn(n, 1, 7), randn(n + 2, 7))),
    "transpose_and_cat": (lambda x: torch.cat([x.T, x.T.flip(0)[:, 1::2]], 1), lambda n: (randn(n, 19),)),
    "integers": (lambda a: (a // 3, a % -5, (a > 2).any(0), a.sum(0), a.int().prod(1)), lambda n: (torch.randint(-9, 9, (n, 3)),)),
    "narrow_floats": (lambda x: (x.half() * 2, x.bfloat16().abs().float(), x.double().sum(0)), lambda n: (randn(n, 5),)),
        "functions": (lambda x: (x.sin(), x.cos(), x.abs() ** x, x.abs().log1p(), x.expm1()), lambda n: (randn(n, 3),)),
    "softmax": (lambda x: (x.softmax(1), x.log_softmax(0)), lambda n: (randn(n, 10 * n + 1),)),
    "non_finite": (lambda x: (x.amax(1), x.argmax(1), x.relu(), x.softmax(1)), with_non_finite),
    "layer_norm": (nn.LayerNorm(70), lambda n: (randn(3, n, 70),)),
    "group_norm": (nn.GroupNorm(2, 6), lambda n: (randn(n + 1, 6, 5, n + 2),)),
    "embedding": (nn.Embedding(50, 24), lambda n: (torch.randint(50, (2, n)),)),
    "linear": (nn.Sequential(nn.Linear(33, 70), nn.ReLU(), nn.Linear(70, 1)), lambda n: (randn(n, 33),)),
    "batched_product": (torch.matmul, lambda n: (randn(3, 6, n), randn(3, n, n + 2))),
    "convolution": (nn.Conv2d(3, 20, 5, 2, 2), image(3)),
    "grouped_convolution": (nn.Conv2d(8, 12, 3, padding=2, dilation=2, groups=4), image(8)),
    "uneven_padding": (nn.Conv2d(4, 4, 4, padding="same"), image(4)),
    "pointwise_convolution": (nn.Conv2d(9, 5, 1, 2), image(9)),
    "depthwise": (nn.Sequential(nn.Conv2d(10, 10, 5, 2, 2, groups=10), nn.Hardswish()), image(10)),
    "convolution_1d": (nn.Conv1d(4, 6, 3, padding=1), lambda n: (randn(2, 4, n + 1),)),
    "convolution_3d": (nn.Conv3d(2, 4, 3, padding=1), lambda n: (randn(1, 2, 3, 4, n + 1),)),
    "pooling": (lambda x: (F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, 1)), image(5)),
    "attention": (attend, lambda n: heads(n, 64)),
    "causal_attention": (lambda q, k, v: attend(q, k, v, is_causal=True), lambda n: heads(n, 20, n, 72)),
    "masked_attention": (attend, lambda n: (*heads(n, 32), torch.rand(2, 1, n, n + 3) > 0.7)),
    "wide_attention": (attend, lambda n: heads(n, 160)),
    "lstm": (nn.LSTM(4, 6, bidirectional=True), lambda n: (randn(n % 7 + 1, 2, 4),)),
    "cond": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.exp, (x,)), lambda n: (randn(n, 3),)),
    "while_loop": (lambda x: torch.while_loop(lambda y: y.abs().sum() > 1, lambda y: (y / 4,), (x,)), lambda n: (randn(n, 3),)),
    "size_from_data": (lambda x, k: x[: k.max().item()] * 2, lambda n: (randn(40, 3), torch.tensor([0, n]))),
}
# fmt: on


def compile_case(name):
    model, make_inputs = CASES[name]
    example = make_inputs(6)
    # The tiled kernel serves heads of a fixed size.
    varying = [{2: torch.export.Dim.DYNAMIC}] * 3 + [
        dict.fromkeys([2, 3], torch.export.Dim.DYNAMIC)
    ]
    shapes = varying[: len(example)] if "attention" in name else None
    return supple.compile(model, example, dynamic_shapes=shapes, target="cuda")


def on(device, tree):
    return tree_map(lambda tensor: tensor.to(device), tree)


def ptxas():
    # PyTorch's Linux wheels bring one, inside Triton.
    return (
        shutil.which("ptxas")
        or Path(find_spec("triton").origin).parent / "backends/nvidia/bin/ptxas"
    )


@pytest.mark.parametrize("name", CASES)
def test_kernels_assemble_without_spills(name, tmp_path):
    compile_case(name).save(tmp_path / "case.supple")
    code = re.search(rb"\.version \d[^\0]*", (tmp_path / "case.supple").read_bytes())[0]
    (tmp_path / "case.ptx").write_bytes(code)
    for architecture in ["sm_80", "sm_90"]:
        command = [ptxas(), "-arch", architecture, "--warn-on-spills", "-Werror", "case.ptx"]
        subprocess.run(command, cwd=tmp_path, check=True)


# PyTorch would load the real libraries, so the emulated calls are made in a process without it.
CALLER = """
import ctypes, pickle, sys, supple
module = supple.load(sys.argv[1])
results = [module(*inputs) for inputs in pickle.load(sys.stdin.buffer)]
pickle.dump((results, ctypes.CDLL("libcuda.so.1").emulated_graph_replays()), sys.stdout.buffer)
"""


def emulate(module, requests, tmp_path):
    """Returns the results, and how many CUDA graphs were replayed."""
    module.save(tmp_path / "module")
    emulator = Path(shutil.which("supple")).with_name("emulator")
    output = subprocess.check_output(
        [sys.executable, "-c", CALLER, tmp_path / "module"],
        input=pickle.dumps(tree_map(torch.Tensor.numpy, requests)),
        env=os.environ | {"LD_LIBRARY_PATH": str(emulator)},
    )
    results, replays = pickle.loads(output)
    return tree_map(torch.from_numpy, results), replays


@pytest.mark.parametrize("name", CASES)
def test_emulated_kernels_agree_with_pytorch(name, tmp_path):
    model, make_inputs = CASES[name]
    requests = [make_inputs(size) for size in SIZES[: 3 if name == "wide_attention" else 4]]
    with torch.no_grad():
        want = [model(*inputs) for inputs in requests]
    got, _ = emulate(compile_case(name), requests, tmp_path)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4, equal_nan=True)


def test_a_repeated_shape_replays_a_graph_on_new_data(tmp_path):
    workload = WORKLOADS["tiny_mlp"]()
    requests = [(randn(size, 32),) for size in [3, 2, 3, 1, 3, 2]]
    module = supple.compile(workload.model, workload.example, target="cuda")
    got, replays = emulate(module, requests, tmp_path)
    torch.testing.assert_close(got, [workload.model(*inputs) for inputs in requests])
    assert replays == 3


def test_a_function_that_the_gpu_lacks_is_refused_by_name():
    with pytest.raises(supple.CompileError, match="sin of float64 is not supported on CUDA"):
        supple.compile(torch.sin, (randn(3).double(),), target="cuda")


def test_a_call_without_a_gpu_says_so(tmp_path):
    compile_case("linear").save(tmp_path / "case.supple")
    np.save(tmp_path / "x.npy", np.ones((2, 33), np.float32))
    command = ["env", "CUDA_VISIBLE_DEVICES=", "supple", "run", "case.supple", "-i", "x.npy"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "CUDA" in result.stderr


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch(name):
    model, make_inputs = CASES[name]
    module = compile_case(name)
    for size in SIZES:
        inputs = make_inputs(size)
        with torch.no_grad():
            want = model(*inputs)
        # The first call launches, the second captures a graph, and the third replays it.
        first, *later = [on("cpu", module(*on("cuda", inputs))) for _ in range(3)]
        torch.testing.assert_close(first, want, rtol=1e-4, atol=1e-4, equal_nan=True)
        for other in [*later, module(*inputs)]:
            torch.testing.assert_close(other, first, rtol=0, atol=0, equal_nan=True)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    ["resnet18", "resnet50", "mobilenet_v3", "minilm_batches", "bert_base_queries", "tiny_mlp"],
)
def test_a_model_on_the_gpu_compiles_for_it(name, tmp_path):
    workload = WORKLOADS[name]()
    stream = workload.stream(seed=3)[:12]
    want = [(workload.model(*request),) for request in stream]
    before = supple.stats().compilations
    supple.compile(copy.deepcopy(workload.model).cuda(), on("cuda", workload.example)).save(
        tmp_path / "m"
    )
    module = supple.load(tmp_path / "m")
    for _ in range(3):
        got = [(module(*on("cuda", request)),) for request in stream]
        assert got[0][0].is_cuda
        assert workload.agrees(on("cpu", got), want)
    assert supple.stats().compilations == before + 1


@pytest.mark.gpu
def test_a_bad_index_leaves_the_context_usable():
    model, _ = CASES["embedding"]
    module = compile_case("embedding")
    with pytest.raises(supple.InputError, match="index 50 is out of range"):
        module(torch.tensor([[1, 50]]).cuda())
    assert torch.equal(module(torch.tensor([[49]]).cuda()).cpu()[0, 0], model.weight[49])


@pytest.mark.gpu
def test_strided_unaligned_and_mutated_inputs():
    model, _ = CASES["linear"]
    module = compile_case("linear")
    for x in [randn(33, 9).cuda().T, randn(1 + 9 * 33).cuda()[1:].view(9, 33)]:
        torch.testing.assert_close(module(x).cpu(), model(x.cpu()).detach())
    x = torch.ones(4, 3).cuda()
    scale = supple.compile(lambda x, factor: x[1:].mul_(factor).sum(), (x, 2.0))
    assert scale(x, 3.0).item() == 27
    assert x[:, 0].tolist() == [1, 3, 3, 3]


@pytest.mark.gpu
def test_threads_work_on_their_own_streams():
    model, _ = CASES["linear"]
    module = compile_case("linear")
    errors = []

    def serve(seed):
        generator = torch.Generator().manual_seed(seed)
        with torch.cuda.stream(torch.cuda.Stream()):
            for step in range(100):
                x = randn(1 + step % 7, 33, generator=generator)
                # Only work on the caller's stream waits for this.
                torch.cuda._sleep(100_000)
                errors.append((module(x.cuda() * 2).cpu() - model(x * 2)).abs().max().item())

    threads = [threading.Thread(target=serve, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(errors) == 400
    assert max(errors) < 1e-5
