"""The Fourier functions whose schemas take a length as a plain int, which would pin it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from supple._torch.recording import Recording


def _handler(name: str, positional: str) -> Callable[..., Any]:
    def handle(recording: Recording, _: Any, /, *args: Any, **options: Any) -> Any:
        if "input" in options:
            options["self"] = options.pop("input")
        return recording.call(name, **dict(zip(positional.split(), args, strict=False)), **options)

    return handle


_ISTFT = "self n_fft hop_length win_length window center normalized onesided length return_complex"
FOURIER_HANDLERS: dict[Any, Callable[..., Any]] = {
    torch.istft: _handler("istft", _ISTFT),
    torch.Tensor.istft: _handler("istft", _ISTFT),
    torch.fft.fftfreq: _handler("fft_fftfreq", "n d"),
    torch.fft.rfftfreq: _handler("fft_rfftfreq", "n d"),
    torch.bartlett_window: _handler("bartlett_window", "window_length periodic"),
    torch.blackman_window: _handler("blackman_window", "window_length periodic"),
    torch.hamming_window: _handler("hamming_window", "window_length periodic alpha beta"),
    torch.hann_window: _handler("hann_window", "window_length periodic"),
    torch.kaiser_window: _handler("kaiser_window", "window_length periodic beta"),
}
