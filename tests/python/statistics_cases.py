"""Cases for order statistics, searches, histograms and distances."""

import torch
import torch.nn.functional as F

aten = torch.ops.aten
METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
QUANTILES = torch.tensor([0, 0.3, 0.5, 1])

CASES = [
    lambda special, i: (*special.cummax(1), *special.cummin(0), *i.cummax(0), *(i > 0).cummin(1)),
    lambda special, x: (special.logcumsumexp(1), (x * 1e4).logcumsumexp(0)),
    lambda double: double.flatten().logcumsumexp(0),
    lambda special, i: (*special.median(1), special.median(), *i.median(0, True)),
    lambda special: (special.nanmedian(), special.nanmedian(0).values),
    lambda x, i: (*x.kthvalue(2), x.kthvalue(len(x), 0, True).values, (i % 3).mode(1).values),
    lambda x: [x.quantile(QUANTILES, 1, interpolation=method) for method in METHODS],
    lambda x: (x.log().quantile(0.4, 0, True), x.log().nanquantile(QUANTILES), x.quantile(0.5)),
    lambda i, j: [torch.searchsorted(i.sort().values, j, right=right) for right in (False, True)],
    lambda x, special: torch.searchsorted(x.flatten(), special, sorter=x.flatten().argsort()),
    lambda x, row: (torch.bucketize(x, QUANTILES), torch.bucketize(0.5, row.sort().values)),
    lambda i, j: (torch.isin(i, j), torch.isin(i, torch.tensor([1, 5]), invert=True)),
    lambda x, special: (x.histc(7), special.histc(4, -2.5, 1), (x * 0).histc(3)),
    lambda x, y: (*x.histogram(5), *x.histogram(QUANTILES, weight=y.abs(), density=True)),
    lambda x, stack: [torch.cdist(x[:20], stack[:, :20], p) for p in (2, 1, 0, torch.inf)],
    lambda x, y: (aten._cdist_forward(x, y, 3, None), F.pdist(x), aten._pdist_forward(x, 1)),
    lambda special, odd: (special.isclose(odd, 0.5, 0.1), special.isclose(odd, equal_nan=True)),
    lambda x, y: x + x.equal(x * 1) + 2 * x.equal(y[1:]) + 4 * x.allclose(x + 1e-7, atol=1e-5),
]
