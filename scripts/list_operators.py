"""Prints docs/operators.md from the operator tables."""

import textwrap

from supple import _core


def listed(names: list[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 100)


print(f"""# Operators

`make docs` writes this page. A model that uses anything else is refused, with a
list of all that is missing. So is a form of an operator that Supple lacks, such as a view as
another type.

## PyTorch

These ATen operators, their in-place and `out=` forms, and whatever PyTorch decomposes into them:

{listed(_core.aten_operators())}

## ONNX

From opset 7 on:

{listed(_core.onnx_operators())}""")
