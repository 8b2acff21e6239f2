"""Prints docs/operators.md from the operator tables and the lists of the OpInfo test."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db

from supple import _core

ROOT = Path(__file__).parents[1]


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(quoted(names), 100, break_on_hyphens=False)


def aten_rows() -> str:
    """A row for each file of the table, with the operators that it defines."""
    tables = {
        path.stem.removesuffix("_operators"): path.read_text().partition("\nTable ")[2]
        for path in sorted(ROOT.glob("src/frontend/aten/*_operators.cpp"))
    }
    groups: dict[str, list[str]] = {}
    for name in _core.aten_operators():
        # Most names begin an entry, and a few are listed for a loop.
        patterns = [rf'^ +(return \{{)?\{{"{name}",', f'"{name}"']
        homes = (g for p in patterns for g, text in tables.items() if re.search(p, text, re.M))
        groups.setdefault(next(homes, "other"), []).append(name)
    return "\n".join(
        f"| {group.replace('_', ' ').capitalize()} | {quoted(names)} |"
        for group, names in sorted(groups.items())
    )


entries = {e.full_name: e for e in op_db if torch.float32 in e.supported_dtypes("cpu")}
refused = set((ROOT / "tests/python/opinfo_refused.txt").read_text().split())
unrunnable = {name for name in entries if name.startswith("jiterator")}
native = entries.keys() - refused - unrunnable - {"nn.functional.multi_head_attention_forward"}
by_dtype = "\n".join(
    f"| Of those, the ones that have {name}, all of which pass in it too | "
    f"{sum(getattr(torch, name) in entries[e].supported_dtypes('cpu') for e in native)} |"
    for name in ("bfloat16", "int64", "bool")
)

print(f"""# Operators

`make docs` writes this page. `supple.compile` refuses a model that uses anything else, with a list
of all that is missing. Under `torch.compile` such an operator runs in PyTorch.

## PyTorch

Supple has these {len(_core.aten_operators())} ATen operators with all their overloads, and \
whatever PyTorch decomposes
into them. Each has its in-place and `out=` forms, and each view its `_copy` and `_scatter` forms.

| Group | Operators |
|---|---|
{aten_rows()}

### Limits

| Operator | Limit |
|---|---|
| `inverse`, `solve`, `det`, `cholesky`, `lu` and their kin | Matrices have at most 64 rows, and \
each size of matrix takes a variant. The batch may vary. They compute in float64. |
| Convolutions | Each shape of weights takes a variant. Float64 and integers have no tuned kernel. |
| `as_strided` | Inputs must be contiguous, and an input or a weight takes no explicit storage \
offset. |
| `unfold`, `as_strided` | Where elements may share memory, a write can only fill them. |
| `squeeze_`, `t_` and other in-place views | Not on an input or a weight itself |
| `cdist` | Always takes differences, so it is more accurate than eager PyTorch's matrix product, \
and slower for many points |

### PyTorch's own samples

`make test-full` runs PyTorch's OpInfo samples through `supple.compile` with every dimension
dynamic, and then calls each module again with smaller tensors. Results must be within PyTorch's
tolerance of eager's, or as near to the float64 result as eager's are.
[`opinfo.py`](../tests/python/opinfo.py) has the rules, and those for random results and ties.

| OpInfo entries in PyTorch {".".join(torch.__version__.split(".")[:2])} | Count |
|---|---:|
| For float32 on the CPU | {len(entries)} |
| Pass on all their samples | {len(native)} |
{by_dtype}
| Runs, but rounding puts one of its 192 samples beyond the tolerance: \
`multi_head_attention_forward` | 1 |
| Refused by name on some or all samples, and right on the others | {len(refused)} |
| Not tested, because eager PyTorch needs a GPU for them | {len(unrunnable)} |

The refused entries:

{listed(refused)}

## ONNX

From opset 7 on:

{listed(_core.onnx_operators())}""")
