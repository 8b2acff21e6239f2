"""Cases for `test_aten_operators.py`: what holds whatever is drawn. See also `test_random.py`."""

import torch
import torch.nn.functional as F

CASES = [
    lambda x: (
        torch.rand(x.shape).floor(),
        torch.rand_like(x).floor(),
        x.clone().uniform_(2, 3).floor(),
    ),
    lambda x: (torch.randn(x.shape).abs() < 9, torch.randn_like(x).abs() < 9, torch.normal(x, 0)),
    lambda x: (x.clone().normal_(3, 0), x.clone().exponential_(2) >= 0),
    lambda x: torch.ops.aten.normal_functional(x, 3, 0),
    lambda i: (torch.randint(4, 5, i.shape), torch.randint_like(i, 3, 9) // 9),
    lambda p: (p.float().bernoulli(), p.double().bernoulli_(1), p.clone().bernoulli_(p * 1.0)),
    lambda row: torch.randperm(len(row)).sort().values,
    lambda x: [
        torch.multinomial((x == x.amax(1, True)) * 2.0, 1, again) for again in (True, False)
    ],
    lambda signal: (
        F.dropout(signal, 1),
        F.dropout1d(signal, 0),
        # The mask of an empty tensor is a float in eager PyTorch.
        [part.float() for part in torch.native_dropout(signal, 0, True)],
    ),
]
