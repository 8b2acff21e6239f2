"""Cases for `test_aten_operators.py`."""

import torch
from torchvision.ops import nms


def boxes(x):
    corner = torch.stack([x.flatten().sin(), x.flatten().cos()], 1) * 4
    return torch.cat([corner, corner + 1 + (corner * 7).sin().abs()], 1)


CASES = [
    lambda special: (
        *special.sort(stable=True),
        *special.sort(dim=0, descending=True, stable=True),
    ),
    lambda i, p, u8: (
        *i.sort(stable=True),
        p.argsort(stable=True),
        *u8.flatten().sort(stable=True),
    ),
    lambda double, half, i8: (*double.sort(0), half.sort().values, i8.argsort(stable=True)),
    lambda scalar, stack: (*scalar.sort(), *scalar.topk(1), *stack.sort(1)),
    lambda x: (*x.topk(x.shape[1] // 2), *x.topk(x.shape[0] // 9, 0, False)),
    lambda x, p: x.flatten().topk(p.sum().item()),
    lambda i: torch.unique(i, return_inverse=True, return_counts=True),
    lambda special, p: (special.nan_to_num(7).unique(), p.unique(), *torch._unique(p, True, True)),
    lambda signal: torch.unique(signal.sum(2).long(), True, True, True, 0),
    lambda p: (*p.unique_consecutive(True, True), *p.unique_consecutive(True, True, 0)),
    lambda x, y: (nms(boxes(x), y.flatten(), 0.3), nms(boxes(x).double(), x.flatten().double(), 0)),
]
