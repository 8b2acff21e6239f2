"""Small versions of common architectures that the benchmark lacks."""

import pytest
import torch
import transformers
from torch import nn
from torchvision import models
from torchvision.models.convnext import CNBlockConfig

import supple

TEXT = dict(vocab_size=99, hidden_size=32, num_hidden_layers=2, num_attention_heads=4)


def images():
    return [{"x": torch.randn(b, 3, h, w)} for b, h, w in [(2, 64, 96), (1, 70, 33), (3, 32, 32)]]


def sequences():
    return [{"src": torch.randn(batch, length, 32)} for batch, length in [(2, 5), (1, 1), (3, 9)]]


def tokens():
    batches = [torch.randint(99, shape) for shape in [(2, 5), (1, 1), (3, 9)]]
    return [{"input_ids": ids, "attention_mask": ids >= ids[:, :1]} for ids in batches]


def encoder(**options):
    layer = nn.TransformerEncoderLayer(32, 4, 64, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)


def llama():
    options = dict(intermediate_size=64, num_key_value_heads=2, use_cache=False)
    return transformers.LlamaModel(transformers.LlamaConfig(**TEXT, **options))


def gpt2():
    return transformers.GPT2Model(transformers.GPT2Config(**TEXT, use_cache=False))


MODELS = {
    "convnext": (
        lambda: models.ConvNeXt([CNBlockConfig(24, 40, 2), CNBlockConfig(40, None, 1)], 0, 1.0),
        images,
    ),
    "densenet": (lambda: models.DenseNet(16, (2, 3, 2, 2), 32), images),
    "shufflenet": (models.shufflenet_v2_x0_5, images),
    "encoder": (lambda: encoder(batch_first=True), sequences),
    "pre-norm encoder": (lambda: encoder(norm_first=True, activation="gelu"), sequences),
    "bert": (lambda: transformers.BertModel(transformers.BertConfig(**TEXT)), tokens),
    "gpt2": (gpt2, tokens),
    "llama": (llama, tokens),
}


@torch.no_grad()
@pytest.mark.parametrize("name", MODELS)
def test_one_compilation_serves_every_shape(name):
    build, requests = MODELS[name]
    model = build().eval()
    before, module = supple.stats().compilations, supple.compile(model)
    for request in requests():
        torch.testing.assert_close(module(**request), model(**request), rtol=1e-4, atol=1e-5)
    assert supple.stats().compilations == before + 1


def test_min_and_max_of_sizes_are_no_branches():
    def crop(x):
        side, scale = min(x.shape), max(2.0, x.shape[0] / 3, x.shape[1] / 2)
        assert (max([], default=1), min(iter([2, 1])), max("a", "bc", key=len)) == (1, 1, "bc")
        return x[:side, : max(side - 2, 1)] * scale

    before, module = supple.stats().compilations, supple.compile(crop)
    for shape in [(3, 9), (9, 3), (1, 1), (0, 4)]:
        x = torch.randn(shape)
        torch.testing.assert_close(module(x), crop(x))
    assert supple.stats().compilations == before + 1
