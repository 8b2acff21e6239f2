"""Trained models against their usual runtimes. They are downloaded from Hugging Face by name."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from transformers import AutoModel, AutoTokenizer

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


def speech(seconds):
    """Gliding tones in bursts, at 16 kHz."""
    time = torch.arange(int(seconds * 16000)) / 16000
    pitch = 900 * time + 60 * torch.sin(5 * time)
    tones = sum(torch.sin(k * pitch) / k for k in range(1, 9)) * torch.sin(9 * time).relu()
    return (tones / 4 + torch.randn(len(time)) / 100).numpy()


@torch.no_grad()
def assert_matches_eager(model, requests, tolerance, compilations=1):
    before, module = supple.stats().compilations, supple.compile(model)
    for request in requests:
        got, want = module(**request), model(**request)
        assert type(got) is type(want)
        assert got.keys() == want.keys()
        errors = [relative_error(got[k], want[k]) for k in want if torch.is_tensor(want[k])]
        print(f"{[list(getattr(x, 'shape', [])) for x in request.values()]}: {max(errors):.1e}")
        assert max(errors) < tolerance
    assert supple.stats().compilations == before + compilations


def assert_generates_as_eager(model, requests, compilations, **options):
    wanted = [model.generate(**request, **options) for request in requests]
    before = supple.stats().compilations
    supple.accelerate(model, fallback=False)
    for request, want in zip(requests, wanted, strict=True):
        assert torch.equal(model.generate(**request, **options), want)
    assert supple.stats().compilations == before + compilations


def test_bert():
    name = "google-bert/bert-base-uncased"
    model = transformers.AutoModelForMaskedLM.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    requests = [tokenizer(texts, padding=True, return_tensors="pt") for texts in BATCHES]
    assert_matches_eager(model, requests, 1e-5)

    fill = transformers.pipeline("fill-mask", model=model, tokenizer=tokenizer)
    texts = ["Paris is the [MASK] of France.", "It is [MASK]."]
    want = [[each["token"] for each in found] for found in fill(texts)]
    before = supple.stats().compilations
    supple.accelerate(fill.model, fallback=False)
    assert [[each["token"] for each in found] for found in fill(texts)] == want
    assert supple.stats().compilations == before + 1


def test_gpt2():
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left", pad_token="<|endoftext|>")
    batches = [TEXTS[:1], TEXTS[1:2], TEXTS[2:3], [TEXTS[0], TEXTS[1], TEXTS[3]]]
    requests = [tokenizer(texts, padding=True, return_tensors="pt") for texts in batches]
    assert_matches_eager(model, requests, 1e-5)
    # Twice the first step and a later one: `generate` leaves out a mask that hides nothing.
    assert_generates_as_eager(model, requests, 4, min_new_tokens=40, max_new_tokens=40)

    write = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    plain = transformers.pipeline(
        "text-generation", model=copy.deepcopy(model), tokenizer=tokenizer
    )
    options = dict(max_new_tokens=10, do_sample=False)
    before = supple.stats().compilations
    assert write(TEXTS[3], **options) == plain(TEXTS[3], **options)
    assert supple.stats().compilations == before


def test_t5():
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    batches = [[f"translate English to German: {text}" for text in texts] for texts in BATCHES[:4]]
    requests = [tokenizer(texts, padding=True, return_tensors="pt") for texts in batches]
    forced = [{**each, "decoder_input_ids": each["input_ids"][:, 2:]} for each in requests]
    assert_matches_eager(model, forced, 1e-5)
    assert_generates_as_eager(model, requests, 3, min_new_tokens=40, max_new_tokens=40)


def test_whisper():
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    clips = [[speech(2)], [speech(1), speech(5)], [speech(0.2), speech(3), speech(9)]]
    requests = [extract(each, sampling_rate=16000, return_tensors="pt") for each in clips]
    forced = [
        {**each, "decoder_input_ids": torch.randint(50000, (batch, 20 // batch**2))}
        for batch, each in enumerate(requests, 1)
    ]
    assert_matches_eager(model, forced, 1e-4)
    # The encoder, the guess at the language, the first step and a later one.
    assert_generates_as_eager(model, requests, 4, max_new_tokens=20)


def test_vit():
    model = transformers.AutoModelForImageClassification.from_pretrained(
        "google/vit-base-patch16-224"
    )
    assert_matches_eager(model, [{"pixel_values": picture(n, 224, 224)} for n in (2, 1, 3)], 1e-5)
    shapes = [(1, 160, 256), (2, 96, 64), (1, 330, 330)]
    requests = [{"pixel_values": picture(*s), "interpolate_pos_encoding": True} for s in shapes]
    assert_matches_eager(model, requests, 1e-5)


def test_detr():
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    requests = []
    for batch, height, width in [(2, 224, 320), (1, 480, 333), (3, 97, 130)]:
        mask = torch.ones(batch, height, width, dtype=torch.long)
        mask[1:, :, width * 2 // 3 :] = 0
        requests.append({"pixel_values": picture(batch, height, width), "pixel_mask": mask})
    assert_matches_eager(model, requests, 1e-4)


def test_wav2vec2():
    name = "facebook/wav2vec2-base-960h"
    model = transformers.AutoModelForCTC.from_pretrained(name)
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    clips = [[speech(2)], [speech(1), speech(3.3)], [speech(0.03)]]
    options = dict(sampling_rate=16000, padding=True, return_tensors="pt")
    assert_matches_eager(model, [extract(each, **options) for each in clips], 1e-4)
    masked = [extract(each, return_attention_mask=True, **options) for each in clips]
    assert_matches_eager(model, masked, 1e-4)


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
