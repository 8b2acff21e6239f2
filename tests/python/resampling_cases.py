"""Resizing and sampling. `test_resampling.py` has their rounding and their edge cases."""

import torch
import torch.nn.functional as F
from torchvision.ops import roi_align

from random_programs import weight

aten = torch.ops.aten
resize = F.interpolate
plane, volume, theta = weight(2, 3, 5, 2), weight(2, 2, 3, 5, 3), weight(2, 2, 3)
boxes = torch.tensor([[0, 0.3, 0.6, 4.1, 3.2], [1, -2.2, 1.1, 30.3, 9.4], [1, 2.1, 2.3, 2.1, 2.3]])

CASES = [
    lambda signal: (resize(signal, 9), resize(signal, scale_factor=1.7, mode="nearest-exact")),
    lambda image: (resize(image, scale_factor=2), resize(image, (4, 9), mode="nearest-exact")),
    lambda video: (resize(video, scale_factor=1.5), resize(video, 4, mode="nearest-exact")),
    lambda signal: resize(signal, signal.shape[0] + 2, mode="linear"),
    lambda image: resize(image, scale_factor=(1.3, 2), mode="bilinear", align_corners=True),
    lambda image: resize(image, scale_factor=1.3, mode="bicubic", recompute_scale_factor=True),
    lambda video: resize(video, (2, 6, 3), mode="trilinear"),
    lambda image: [resize(image, (3, 9), mode=m, antialias=True) for m in ("bilinear", "bicubic")],
    lambda image: resize(image, (3, 9), mode="lanczos", antialias=True),
    lambda image: resize(image, (3, 9), mode="area"),
    lambda image: F.grid_sample(image, plane, align_corners=True),
    lambda image: aten.grid_sampler_2d(image, plane, 1, 1, False),
    lambda video: aten.grid_sampler_3d(video, volume, 0, 1, False),
    lambda image: F.affine_grid(theta, image.shape, align_corners=False),
    lambda image: roi_align(F.pad(image, (0, 1, 0, 1)), boxes, (2, 3), 0.5, 2),
]
