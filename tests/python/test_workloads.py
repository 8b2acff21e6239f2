"""The benchmark's models, whole, from each source."""

import functools

import pytest
import torch
from torch.utils._pytree import tree_leaves

import supple
from exports import UNEXPORTABLE, onnx_file
from workloads import WORKLOADS

NAMES = [
    "tiny_mlp",
    "resnet18",
    "mobilenet_v3",
    "minilm_batches",
    pytest.param("resnet50", marks=pytest.mark.full),
    pytest.param("bert_base_queries", marks=pytest.mark.full),
]


def results(model, stream):
    return [tree_leaves(model(*request)) for request in stream]


@functools.lru_cache(maxsize=1)
def prepared(name):
    workload = WORKLOADS[name]()
    stream = workload.stream(seed=5)
    return workload, stream, results(workload.model, stream)


def edge_requests(example):
    """Batch 1, batch 0 and, for text, length 1."""
    yield tuple(t[:1] for t in example)
    yield tuple(t[:0] for t in example)
    if not example[0].is_floating_point():
        yield tuple(t[:, :1] for t in example)
        yield tuple(t[:1, :1] for t in example)


@pytest.mark.parametrize("source", ["pytorch", "onnx"])
@pytest.mark.parametrize("name", NAMES)
def test_one_compilation_serves_every_shape(name, source, tmp_path):
    workload, stream, want = prepared(name)
    arguments = (
        (workload.model, workload.example) if source == "pytorch" else (onnx_file(name, workload),)
    )
    before = supple.stats().compilations
    module = supple.compile(*arguments)
    assert workload.agrees(results(module, stream), want)

    module.save(tmp_path / "model.supple")
    loaded = supple.load(tmp_path / "model.supple")
    assert torch.equal(loaded(*stream[0]), module(*stream[0]))
    for request in edge_requests(workload.example):
        try:
            expected = workload.model(*request)
        except RuntimeError:
            assert len(request[0]) == 0, "eager PyTorch refuses only an empty batch"
            continue
        torch.testing.assert_close(loaded(*request), expected, rtol=1e-4, atol=1e-4)
    assert supple.stats().compilations == before + 1


@pytest.mark.parametrize(
    "name",
    [
        "word_lstm",
        "detection_filter",
        "graph_net",
        "experts",
        pytest.param("masked_rays", marks=pytest.mark.full),
        pytest.param("llama_decode", marks=pytest.mark.full),
    ],
)
def test_one_compilation_serves_sizes_from_data_and_loops(name):
    workload, stream, want = prepared(name)
    before = supple.stats().compilations
    module = supple.compile(workload.model, workload.example)
    assert workload.agrees(results(module, stream), want)
    assert supple.stats().compilations == before + 1


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "dynamo"),
    [(n, dynamo) for n in WORKLOADS for dynamo in (True, False) if (n, dynamo) not in UNEXPORTABLE],
)
def test_from_each_onnx_exporter(name, dynamo):
    workload, stream, want = prepared(name)
    before = supple.stats().compilations
    module = supple.compile(onnx_file(name, workload, dynamo))
    assert workload.agrees(results(module, stream), want)
    assert supple.stats().compilations == before + 1
