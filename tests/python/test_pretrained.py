"""Trained models against their usual runtimes. They are downloaded from Hugging Face by name."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import supple

pytestmark = pytest.mark.full

TEXTS = [
    "A compiler turns one language into another.",
    "Rain.",
    "The ferry left an hour late, and by then the fog had closed over the harbour. " * 12,
    "Why do sizes change from one call to the next?",
    "",
]
BATCHES = [TEXTS[:2], TEXTS[1:2], TEXTS, TEXTS[2:3], TEXTS[3:] * 9]


def relative_error(got, want):
    got, want = torch.as_tensor(got).double(), torch.as_tensor(want).double()
    assert got.shape == want.shape
    return float((got - want).norm() / want.norm())


def picture(batch, height, width):
    """Smooth, with a little grain, as a photograph is."""
    coarse = F.interpolate(torch.randn(batch, 3, 9, 9), (height, width), mode="bicubic")
    return coarse + torch.randn(batch, 3, height, width) / 10


@torch.no_grad()
def test_resnet18():
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    precise = copy.deepcopy(model).double()
    before = supple.stats().compilations
    module = supple.compile(model, picture(2, 224, 224))
    for shape in [(2, 224, 224), (1, 288, 288), (5, 97, 160), (3, 32, 32), (1, 1, 1)]:
        x = picture(*shape)
        got, eager, exact = module(x), model(x), precise(x.double())
        error = relative_error(got, exact)
        print(
            f"{shape}: from float64, Supple {error:.1e}, eager {relative_error(eager, exact):.1e}"
        )
        assert error < 3e-6
        assert torch.equal(got.argmax(1), eager.argmax(1))
    assert supple.stats().compilations == before + 1


@torch.no_grad()
def test_minilm_from_transformers():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = AutoModel.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name)
    requests = [tokenizer(texts, padding=True, return_tensors="pt") for texts in BATCHES]
    requests.append({key: value[:, :1] for key, value in requests[0].items()})
    before = supple.stats().compilations
    module = supple.compile(model, requests[0])
    for request in requests:
        got, want = module(**request), model(**request)
        assert type(got) is type(want)
        errors = [relative_error(got[key], want[key]) for key in want]
        print(f"{list(request['input_ids'].shape)}: from eager, {max(errors):.1e}")
        assert max(errors) < 3e-6
    assert supple.stats().compilations == before + 1


def test_minilm_from_onnx():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    requests = [dict(tokenizer(texts, padding=True, return_tensors="np")) for texts in BATCHES]
    requests.append({key: np.ascontiguousarray(ids[:, :1]) for key, ids in requests[0].items()})
    before = supple.stats().compilations
    module = supple.compile(path)
    for request in requests:
        error = relative_error(module(**request), session.run(None, request)[0])
        print(f"{list(request['input_ids'].shape)}: from ONNX Runtime, {error:.1e}")
        assert error < 3e-6
    assert supple.stats().compilations == before + 1
