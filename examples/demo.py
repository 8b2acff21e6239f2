"""Compiles ResNet-18 once, then runs it at several shapes beside eager PyTorch."""

import statistics
import sys
import time
from collections.abc import Callable

import torch
import torchvision

import supple

SHAPES = [(1, 224, 224), (4, 224, 224), (2, 160, 320), (1, 97, 131), (8, 64, 64), (1, 480, 640)]
TOLERANCE = 1e-4


def milliseconds(model: Callable[[torch.Tensor], object], image: torch.Tensor) -> float:
    time.sleep(0.1)  # Lets the other engine's threads stop spinning.
    times = []
    for _ in range(9):
        start = time.perf_counter()
        model(image)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def main() -> int:
    torch.manual_seed(0)
    model = torchvision.models.resnet18().eval().requires_grad_(False)  # Random weights.

    start = time.perf_counter()
    module = supple.compile(model, (torch.randn(2, 3, 224, 224),))
    print(f"Compiled ResNet-18 in {time.perf_counter() - start:.2f} s: {module.signature}\n")

    print(f"{'input':<18}{'relative error':>15}{'eager':>12}{'Supple':>12}{'speed-up':>10}")
    errors = []
    for batch, height, width in SHAPES:
        image = torch.randn(batch, 3, height, width)
        expected = model(image)
        errors.append(float((module(image) - expected).norm() / expected.norm()))
        eager, ours = milliseconds(model, image), milliseconds(module, image)
        shape = "x".join(map(str, image.shape))
        print(f"{shape:<18}{errors[-1]:>15.1e}{eager:>9.1f} ms{ours:>9.1f} ms{eager / ours:>9.1f}x")

    agrees = all(error < TOLERANCE for error in errors)
    print(f"\nAgrees with eager PyTorch: {agrees}. Compilations: {supple.stats().compilations}.")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
