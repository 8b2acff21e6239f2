"""Hugging Face models as people call them, tiny and with random weights."""

import copy

import pytest
import torch
import transformers as hf

import supple

TEXT = dict(vocab_size=99, hidden_size=32, num_hidden_layers=2, num_attention_heads=4)
DECODER = dict(TEXT, pad_token_id=0, bos_token_id=1, eos_token_id=None, initializer_range=0.3)
GROUPED = dict(DECODER, intermediate_size=64, num_key_value_heads=2)
BOTH = dict(d_model=32, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=32, decoder_ffn_dim=32)
HEADS = dict(encoder_attention_heads=4, decoder_attention_heads=4)


def gpt2():
    return hf.GPT2LMHeadModel(hf.GPT2Config(**DECODER)).eval()


def sliding_llama():
    """Mistral is Llama with a sliding window."""
    return hf.MistralForCausalLM(hf.MistralConfig(**GROUPED, sliding_window=6)).eval()


def llama_with_sliding_cache():
    return hf.LlamaForCausalLM(hf.LlamaConfig(**GROUPED, sliding_window=6)).eval()


def t5():
    ends = dict(decoder_start_token_id=0, eos_token_id=None)
    config = hf.T5Config(
        vocab_size=99, d_model=32, d_kv=8, d_ff=64, num_layers=2, num_heads=4, **ends
    )
    return hf.T5ForConditionalGeneration(config).eval()


def prompt(batch, length, padding=0):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[0, :padding] = 0
    return {"input_ids": torch.randint(2, 99, (batch, length)) * mask, "attention_mask": mask}


def assert_same_output(got, want):
    assert type(got) is type(want)
    assert list(got) == list(want)
    for name, value in want.items():
        if isinstance(value, hf.Cache):
            assert type(got[name]) is type(value)
            assert got[name].get_seq_length() == value.get_seq_length()
            torch.testing.assert_close(list(got[name]), list(value), rtol=1e-4, atol=1e-4)
        else:
            torch.testing.assert_close(got[name], value, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("build", [gpt2, sliding_llama, llama_with_sliding_cache, t5])
def test_generation(build):
    model = build()
    plain, before = copy.deepcopy(model), supple.stats().compilations
    supple.accelerate(model, fallback=False)
    for inputs, options in [
        (prompt(1, 3), {"max_new_tokens": 40}),
        (prompt(1, 1), {}),
        (prompt(1, 9), {"do_sample": True}),
        (prompt(3, 8, padding=2), {}),
        (prompt(2, 3, padding=1), {"num_beams": 3}),
    ]:
        results = []
        for each in (model, plain):
            torch.manual_seed(1)
            results.append(each.generate(**inputs, **{"max_new_tokens": 12} | options))
        assert torch.equal(*results)
    assert supple.stats().compilations - before <= 4


@pytest.mark.parametrize(
    "options",
    [{"cache_implementation": "static"}, {"prompt_lookup_num_tokens": 3}, {"use_cache": False}],
    ids=str,
)
def test_other_ways_to_generate(options):
    model, inputs = sliding_llama(), prompt(1, 4)
    want = model.generate(**inputs, **options, max_new_tokens=20)
    supple.accelerate(model, fallback=False)
    assert torch.equal(model.generate(**inputs, **options, max_new_tokens=20), want)


@torch.no_grad()
@pytest.mark.parametrize("build", [gpt2, sliding_llama])
def test_a_cache_is_updated_in_place(build, tmp_path):
    model = build()

    def compare(module):
        ours, theirs = (hf.DynamicCache(config=model.config) for _ in range(2))
        layers = list(ours.layers)
        for length in (4, 1, 3, 1):
            ids = torch.randint(99, (2, length))
            got = module(ids, cache=ours)
            assert_same_output(got, model(ids, cache=theirs))
            assert got.cache is ours
            assert ours.layers == layers

    module = supple.compile(model)
    compare(module)
    module.save(tmp_path / "model.supple")
    compare(supple.load(tmp_path / "model.supple"))


@torch.no_grad()
def test_a_cache_may_grow_layers_and_survives_a_refused_call():
    model, ids = gpt2(), torch.randint(99, (1, 3))
    module, ours, theirs = supple.compile(model), hf.DynamicCache(), hf.DynamicCache()
    for _ in range(2):
        assert_same_output(module(ids, ours), model(ids, theirs))
        with pytest.raises(supple.InputError, match="out of range"):
            module(ids + 99, ours)
    assert ours.get_seq_length() == 6
    ours.layers[1] = ours.layers[0]
    with pytest.raises(supple.InputError, match="occurs twice"):
        module(ids, ours)


@torch.no_grad()
@pytest.mark.parametrize("make", [supple.compile, lambda m: supple.accelerate(m, fallback=False)])
def test_optional_arguments(make):
    model = gpt2()
    plain, module, inputs = copy.deepcopy(model), make(model), prompt(2, 5)
    for options in ({"output_hidden_states": True}, {"labels": inputs["input_ids"]}, {}):
        assert_same_output(module(**inputs, **options), plain(**inputs, **options))


@torch.no_grad()
def test_an_accelerated_model_saves_as_a_plain_one(tmp_path):
    model, inputs = supple.accelerate(gpt2(), fallback=False), prompt(2, 5)
    want, before = model(**inputs), supple.stats().compilations
    model.save_pretrained(tmp_path)
    assert_same_output(hf.AutoModelForCausalLM.from_pretrained(tmp_path)(**inputs), want)
    assert_same_output(model(**inputs), want)
    assert supple.stats().compilations == before
    model.config.use_cache = False
    assert model(**inputs).cache is None


def whisper():
    ends = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2, decoder_start_token_id=1)
    config = hf.WhisperConfig(**BOTH, **HEADS, **ends, vocab_size=99, max_source_positions=20)
    return hf.WhisperForConditionalGeneration(config), lambda n: {
        "input_features": torch.randn(n, 80, 40),
        "decoder_input_ids": torch.randint(99, (n, 7 - 2 * n)),
    }


def vit():
    config = hf.ViTConfig(**TEXT, intermediate_size=64, image_size=32, patch_size=8)
    return hf.ViTForImageClassification(config), lambda n: {
        "pixel_values": torch.randn(n, 3, 20 * n, 50),
        "interpolate_pos_encoding": True,
    }


def detr():
    stages = dict(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    config = hf.DetrConfig(**BOTH, **HEADS, backbone_config=hf.ResNetConfig(**stages))
    return hf.DetrForObjectDetection(config), lambda n: {
        "pixel_values": torch.randn(n, 3, 25 * n, 50),
        "pixel_mask": (torch.arange(50) < 40).expand(n, 25 * n, 50).long(),
    }


def wav2vec2():
    front = dict(conv_dim=[8, 8], conv_stride=[5, 2], conv_kernel=[10, 3])
    config = hf.Wav2Vec2Config(**TEXT, **front, intermediate_size=64)
    return hf.Wav2Vec2ForCTC(config), lambda n: {"input_values": torch.randn(n, 333 * n)}


@torch.no_grad()
@pytest.mark.parametrize("build", [whisper, vit, detr, wav2vec2])
def test_one_compilation_serves_images_and_sound_of_any_size(build):
    model, request = build()
    before, module = supple.stats().compilations, supple.compile(model.eval())
    for inputs in map(request, (2, 1, 3)):
        assert_same_output(module(**inputs), model(**inputs))
    assert supple.stats().compilations == before + 1
