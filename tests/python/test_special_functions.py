"""The approximated functions, over their whole domains, against PyTorch in float64."""

import pytest
import torch
from torch import special as S

import supple

WIDE = torch.cat([torch.logspace(-30, 30, 600), torch.linspace(0.01, 30, 1400)]).double()
UNIT = torch.cat([torch.logspace(-30, -0.01, 500), 1 - torch.logspace(-7, -0.01, 500)]).double()
# Each function, and the magnitude below which its error is absolute, because it has zeros.
FUNCTIONS = [
    *[(f, 0) for f in (torch.asin, torch.acos, torch.atan, torch.sinh, torch.cosh, torch.asinh)],
    *[(f, 0) for f in (torch.acosh, torch.atanh, torch.erfc, torch.erfinv, S.erfcx, S.ndtri)],
    *[(f, 0) for f in (S.log_ndtr, S.i0, S.i0e, S.i1, S.i1e)],
    *[(f, 0) for f in (S.modified_bessel_k0, S.scaled_modified_bessel_k1)],
    (torch.lgamma, 1),
    (lambda x: x.abs().digamma(), 1),  # PyTorch itself loses digits near the negative poles.
    (lambda x: S.zeta(2.5, x), 0),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("function", "floor"), FUNCTIONS, ids=lambda f: getattr(f, "__name__", ""))
def test_accuracy(function, floor, dtype):
    x = torch.cat([WIDE, UNIT, -WIDE, -UNIT]).to(dtype)
    rtol = 5e-7 if dtype == torch.float32 else 1e-12
    torch.testing.assert_close(
        supple.compile(function, (x,))(x),
        function(x.double()).to(dtype),
        rtol=rtol,
        atol=max(rtol * floor, torch.finfo(dtype).tiny),
        equal_nan=True,
    )
