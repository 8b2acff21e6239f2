"""Complex numbers and Fourier transforms, one line for each case."""

import torch
import torch.nn.functional as F
from torch import complex as z
from torch import fft

aten = torch.ops.aten
WINDOWS = [torch.hann_window, torch.hamming_window, torch.blackman_window, torch.bartlett_window]
NORMS = ["backward", "forward", "ortho"]
ONE_AXIS = [fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft]
TWO_AXES = [fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.hfft2, fft.ihfft2]
ANY_AXES = [fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn, fft.hfftn, fft.ihfftn]
bell = torch.hann_window(8).double() + 0.1


def long(x):
    """Rows that are long enough for several frames."""
    return F.pad(x.double(), (9, 8), value=0.5)


def stft(x, *args, **options):
    return torch.stft(x, 8, *args, **{"window": bell, "return_complex": True} | options)


def written(w, x):
    w.real.mul_(2)
    w[:, ::2] = 1j
    w.conj().imag.add_(x)
    torch.view_as_real(w)[..., 0] -= 1
    w.t()[1:] *= 2 - 1j
    w[x > 1] = 3
    return w


def conjugates(w):
    lazy, resolved = w.conj(), w.conj().resolve_conj()
    w += 1j
    return lazy * 1, resolved, w.conj_physical(), w.mH * 1


CASES = [
    lambda x, y: (z(x, y), torch.polar(x, y), z(x, y).real, z(x, y).imag, x * 1j, 2j - x),
    lambda x, y: (z(x, y) + x, y - z(x, y), z(x, y) * z(y, x), z(x, y) / z(y, x), x / z(x, y)),
    lambda x, y, i, double: (z(x, y) * i, z(x, y) + double, z(x, y) / (2 - 1j), -z(x, y)),
    lambda special, odd: ((w := z(special, odd)).abs(), w.angle(), w.isnan(), w.isinf(), w == 1),
    lambda x, y: ((w := z(x, y)).exp(), w.log(), w.sqrt(), w.sgn(), w.reciprocal(), w != x),
    lambda x, y: ((w := z(x, y)) ** 2, w**0.5, w**1.5, 2**w, w.square(), w.norm(dim=1)),
    lambda x, y: ((w := z(x, y)).sum(), w.sum(-1), w.mean(0, keepdim=True), w.cumsum(-1)),
    lambda x, y: ((w := z(x, y) / 4) @ w.T, torch.einsum("ab,cb->ca", w, w.conj())),
    lambda x, y, p: (torch.where(p, z(x, y), x), z(x, y).masked_fill(p, 2j), z(x, y)[p]),
    lambda x, y: ((w := z(x, y)).flatten(), w.reshape(-1, 1), w[None].expand(2, -1, -1), w.mT),
    lambda x, y: ((w := z(x, y))[..., 1:], w[-1], w.unsqueeze(-1).permute(-1, 1, 0), w.diagonal()),
    lambda x, y, ids: ((w := z(x, y)).gather(1, ids), w[:, ids[0]], w.unfold(-1, 1, 2)),
    lambda x, y: (torch.cat([z(x, y), x], -1), torch.stack([z(x, y)] * 2, -1), z(x, y).flip(-1)),
    lambda x, y: (F.pad(z(x, y), (1, 2), value=3), F.pad(z(x, y), (0, 1), "replicate")),
    lambda x, y: (x.to(torch.complex64), z(x, y).cdouble(), torch.ones_like(z(x, y))),
    lambda x: (torch.zeros(x.shape, dtype=torch.cfloat), x[..., None] * torch.tensor([1j, 2])),
    lambda x, y: (torch.view_as_complex(torch.stack([x, y], -1)), z(x, y).view(torch.float32)),
    lambda x, y: written(z(x, y), x),
    lambda x, y: conjugates(z(x, y)),
    lambda double, i: [f(double, norm=n) for f in ONE_AXIS for n in NORMS] + [fft.ifft(i)],
    lambda double: [f(double, n, 0) for f in ONE_AXIS for n in (3, 22)],
    lambda double: [f(z(double, double.sin()), 5) for f in (fft.fft, fft.irfft, fft.hfft)],
    lambda double: [f(double, norm="ortho") for f in TWO_AXES],
    lambda double: [f(double.expand(2, -1, -1), (4, -1), (2, 1)) for f in ANY_AXES],
    lambda double: [f(z(double, double.sin())) for f in (fft.fftn, fft.irfftn, fft.hfftn)],
    lambda double: (aten._fft_r2c(double, [0, 1], 1, True), aten._fft_r2c(double, [1], 0, False)),
    lambda double: aten._fft_c2c(z(double, -double), [1], 2, False),
    lambda double: aten._fft_c2r(fft.rfft(double), [1], 2, double.shape[1]),
    lambda x, y: (fft.fftshift(x), fft.ifftshift(x, -1), fft.fftshift(z(x, y), 0)),
    lambda x: (fft.fftfreq(x.shape[1]), fft.rfftfreq(x.shape[1], 0.25)),
    lambda x: [f(x.shape[1], p) for f in [*WINDOWS, torch.kaiser_window] for p in (True, False)],
    lambda x: [stft(long(x), pad_mode=mode) for mode in ("reflect", "constant", "circular")],
    lambda x: (stft(long(x), 3, normalized=True, onesided=False), stft(long(x)[0], center=False)),
    lambda x: stft(long(x), 3, 4, window=bell[:4], center=False, align_to_window=True),
    lambda x: (stft(long(x) * 1j), stft(long(x), return_complex=False)),
    lambda x: torch.istft(stft(long(x), 3), 8, 3, window=bell, length=x.shape[1] + 30),
    lambda x: torch.istft(stft(long(x)[0]), 8, 2, 5, bell[:5], normalized=True),
    lambda x: torch.istft(stft(long(x) * 1j), 8, window=bell, center=False, return_complex=True),
    lambda x: stft(long(x), onesided=False).istft(8, window=bell, length=5),
]
