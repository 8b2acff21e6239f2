"""Transforms of any length, audio models, and complex tensors at a module's boundary."""

import numpy as np
import pytest
import torch
from torch import fft, nn
from torch.testing import assert_close

import supple

LENGTHS = [*range(1, 41), 97, 210, 256, 343, 400, 1024, 2 * 1009, 7919, 1 << 17, 100_003]


def transforms(x, w):
    return fft.rfft(x), fft.fft(w), fft.ifft(w), fft.irfft(w, x.shape[-1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_every_length_is_accurate(dtype):
    def inputs(*shape):
        return torch.randn(shape, dtype=dtype), torch.randn(shape, dtype=dtype.to_complex())

    torch.manual_seed(0)
    module = supple.compile(transforms, inputs(2, 8), threads=2)
    for length in LENGTHS:
        for rows in (1, 21) if length < 10_000 else (1,):
            x, w = inputs(rows, length)
            exact = transforms(x.double(), w.cdouble())
            for got, want in zip(module(x, w), exact, strict=True):
                # The reference rounds too, and for float64 as much as we do.
                bound = (5 if dtype == torch.float32 else 20) * torch.finfo(dtype).eps
                assert got.shape == want.shape
                assert (got - want).norm() <= bound * want.norm(), (rows, length)
    assert module(*inputs(0, 6))[0].shape == (0, 4)
    with pytest.raises(supple.InputError, match="cannot transform 0 points"):
        module(*inputs(2, 0))
    assert module._native.variant_count() == 1


class LogMel(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("filters", torch.rand(80, 201))

    def forward(self, audio):
        spectrum = torch.stft(audio, 400, 160, window=torch.hann_window(400), return_complex=True)
        levels = (self.filters @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.max() - 8) + 4) / 4


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(128))
        self.mask = nn.Conv1d(65, 65, 3, padding=1)

    def forward(self, audio):
        spectrum = torch.stft(audio, 128, 32, window=self.window, return_complex=True)
        kept = spectrum * self.mask(spectrum.abs().log1p()).sigmoid()
        return torch.istft(kept, 128, 32, window=self.window, length=audio.shape[-1])


@pytest.mark.parametrize("kind", [LogMel, Denoiser])
@torch.no_grad()
def test_an_audio_model_compiles_once(kind):
    torch.manual_seed(0)
    model = kind().eval()
    module = supple.compile(model, torch.randn(2, 1000))
    for shape in [(1, 401), (3, 4000), (2, 1601)]:
        audio = torch.randn(shape)
        assert_close(module(audio), model(audio))
    assert module._native.variant_count() == 1


class Rotary(nn.Module):
    """Llama's rotary embedding."""

    def __init__(self):
        super().__init__()
        angles = torch.outer(torch.arange(64.0), 1e4 ** -torch.linspace(0, 1, 8))
        self.register_buffer("turns", torch.polar(torch.ones_like(angles), angles))

    def forward(self, q):
        pairs = torch.view_as_complex(q.float().reshape(*q.shape[:-1], -1, 2))
        turns = self.turns[: q.shape[1]].view(1, q.shape[1], 1, -1)
        return torch.view_as_real(pairs * turns).flatten(3).type_as(q)


def test_rotary_embedding():
    model = Rotary()
    module = supple.compile(model, torch.randn(2, 5, 4, 16))
    for shape in [(1, 1, 2, 16), (3, 64, 4, 16)]:
        q = torch.randn(shape)
        assert_close(module(q), model(q))


def test_complex_arguments_and_results_survive_saving(tmp_path):
    def model(w, x):
        return {"product": w * x, "size": w.abs()}

    w, x = torch.randn(7, 3, dtype=torch.cfloat).T, torch.randn(7)
    module = supple.compile(model, (w[:2, :4], x[:4]))
    assert_close(module(w.conj(), x), model(w.conj(), x))
    module.save(tmp_path / "model.supple")
    loaded = supple.load(tmp_path / "model.supple")
    assert_close(loaded(w, x), model(w, x))
    product = loaded(w.numpy(), x.numpy())["product"]
    assert product.dtype == np.complex64
    assert_close(torch.from_numpy(product), w * x)
    with pytest.raises(supple.InputError, match="must be a complex64 tensor"):
        loaded(torch.view_as_real(w), x)


def test_writes_reach_complex_arguments_and_buffers():
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3, dtype=torch.cfloat))

        def forward(self, w):
            self.total += w.mul_(1j)
            return self.total * 2

    model, eager = Accumulator(), Accumulator()
    module = supple.compile(model)
    for view in (torch.detach, torch.conj, torch.detach):
        w = torch.randn(3, dtype=torch.cfloat)
        same = w.clone()
        assert_close((module(view(w)), w, model.total), (eager(view(same)), same, eager.total))


@pytest.mark.parametrize("name", ["tanh", "prod", "var", "bool", "nonzero"])
def test_other_operators_are_refused(name):
    with pytest.raises(supple.CompileError, match=r"aten\.\w+ at .* not supported for complex"):
        supple.compile(lambda w: getattr(w, name)(), torch.ones(3, dtype=torch.cfloat))


def test_windows_that_leave_gaps_are_an_error():
    module = supple.compile(
        lambda w, window: torch.istft(w, 8, 8, window=window),
        (torch.ones(5, 4, dtype=torch.cfloat), torch.ones(8)),
    )
    with pytest.raises(supple.InputError, match="windows add up to zero"):
        module(torch.ones(5, 4, dtype=torch.cfloat), torch.hann_window(8))


@pytest.mark.parametrize("trains", [False, True])
def test_torch_compile(trains):
    def model(x, w):
        spectrum = fft.rfft(x) * w.conj()
        return fft.irfft(spectrum).square().sum() + spectrum.abs().sum(), spectrum.conj()

    torch.manual_seed(0)
    torch.compiler.reset()
    x = torch.randn(3, 10, dtype=torch.float64, requires_grad=trains)
    w = torch.randn(6, dtype=torch.cdouble, requires_grad=trains)
    before = supple.stats().fallbacks
    got, want = torch.compile(model, backend="supple")(x, w), model(x, w)
    assert_close(got, want)
    if trains:
        assert_close(torch.autograd.grad(got[0], (x, w)), torch.autograd.grad(want[0], (x, w)))
    assert supple.stats().fallbacks == before
