"""Whole ONNX models whose sizes depend on data, against ONNX Runtime. Each prints both times."""

import io
import time
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

import supple

pytestmark = pytest.mark.full


def sessions(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    start = time.perf_counter()
    ours = supple.InferenceSession(model)
    print(f"\ncompiled in {time.perf_counter() - start:.1f} s")
    return ours, onnxruntime.InferenceSession(model, options)


def run_both(pair, feed):
    def timed(session):
        start = time.perf_counter()
        session.run(None, feed)
        return (time.perf_counter() - start) * 1e3

    results = [session.run(None, feed) for session in pair]
    ours, theirs = (min(timed(session) for _ in range(3)) for session in pair)
    print(f"{next(iter(feed.values())).shape}: {ours:.1f} ms, and ONNX Runtime {theirs:.1f} ms")
    return results


def assert_near(got, want, limit):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert np.linalg.norm(got - want) <= limit * np.linalg.norm(want)


def exported(model, example, **options):
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), example, file, dynamo=False, opset_version=17, **options)
    return file.getvalue()


def test_piper_voice():
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    before = supple.stats().compilations
    pair = sessions(hf_hub_download("rhasspy/piper-voices", name))
    for count, pace in [(40, 1.0), (7, 1.0), (7, 1.6), (131, 0.9)]:
        feed = {
            "input": np.random.default_rng(count).integers(14, 60, (1, count)),
            "input_lengths": np.array([count]),
            "scales": np.array([0, pace, 0], np.float32),
        }
        (got,), (want,) = run_both(pair, feed)
        assert_near(got, want, 1e-3)
    assert supple.stats().compilations == before + 1


class FlatDecoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def forward(self, ids, mask, *past):
        cache = transformers.DynamicCache(config=self.model.config)
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def test_decoder_from_an_empty_past():
    names = [f"past.{i}" for i in range(12)]
    model = exported(
        FlatDecoder(),
        (torch.ones(2, 3).long(), torch.ones(2, 8).long(), *torch.randn(12, 2, 12, 5, 64)),
        input_names=["ids", "mask", *names],
        dynamic_axes={"ids": [0, 1], "mask": [0, 1]} | {name: [0, 2] for name in names},
    )
    before = supple.stats().compilations
    pair = sessions(model)
    for batch, prompt in [(1, 24), (3, 5)]:
        ids = np.random.default_rng(0).integers(9000, size=(batch, prompt))
        past = [np.zeros((batch, 12, 0, 64), np.float32)] * 12
        for step in range(3):
            feed = {"ids": ids, "mask": np.ones((batch, prompt + step), np.int64)}
            got, want = run_both(pair, feed | dict(zip(names, past, strict=True)))
            for each in zip(got, want, strict=True):
                assert_near(*each, 1e-5)
            ids, past = got[0][:, -1:].argmax(2), got[1:]
    assert supple.stats().compilations == before + 1


def detector(name):
    """Random weights. Its scores are spread out, and a black image has none above the threshold."""
    sizes = {"min_size": 224, "max_size": 320, "rpn_post_nms_top_n_test": 100}
    model = torchvision.models.get_model(
        name,
        weights_backbone=None,
        num_classes=5,
        box_score_thresh=0.21,
        box_nms_thresh=0.9,
        **sizes,
    )
    model.transform.image_mean = [0, 0, 0]
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.constant_(layer.weight, 0.7)
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.zeros_(layer.bias)
    torch.nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=0.3)
    return model


@pytest.mark.parametrize("name", ["fasterrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn"])
def test_detector(name):
    outputs = ["boxes", "labels", "scores", "masks"][: 3 + name.startswith("mask")]
    axes = {"image": [1, 2]} | {output: [0] for output in outputs}
    example = ([torch.rand(3, 200, 260)],)
    pair = sessions(
        exported(
            detector(name), example, input_names=["image"], output_names=outputs, dynamic_axes=axes
        )
    )
    counts = []
    for image in [torch.rand(3, 180, 240), torch.zeros(3, 90, 99), torch.rand(3, 301, 150)]:
        got, want = run_both(pair, {"image": image.numpy()})
        for each in zip(got, want, strict=True):
            assert_near(*each, 1e-3)
        counts.append(len(want[0]))
    print(counts)
    assert counts[1] == 0
    assert min(counts[0], counts[2]) > 20
