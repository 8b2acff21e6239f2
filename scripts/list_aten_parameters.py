"""Prints src/frontend/mlir/aten_parameters.inc, from PyTorch's schemas of the table's operators."""

import textwrap
from collections import defaultdict

import torch
import torchvision  # noqa: F401

from supple import _core


def spelling(parameter: torch.Argument) -> str:
    """A question mark says that the table takes None for it."""
    is_optional = isinstance(parameter.type, torch.OptionalType) or parameter.default_value is False
    return parameter.name + "?" * is_optional


def overloads_by_parameters() -> dict[str, set[str]]:
    groups = defaultdict(set)
    for schema in torch._C._jit_get_all_schemas():
        namespace, name = schema.name.split("::")
        # TorchScript has overloads of its own, for numbers, lists and dictionaries.
        is_script = any(
            (each.name in ("a", "l") and str(each.type) != "Tensor") or "Dict" in str(each.type)
            for each in schema.arguments
        )
        if (
            namespace in ("aten", "torchvision")
            and _core.is_supported(name)
            and not is_script
            and ("Tensor" in str(schema).partition("(")[2] or not schema.overload_name)
            and not any(each.is_out for each in schema.arguments)
        ):
            parameters = " ".join(map(spelling, schema.arguments))
            groups[parameters].add(f"{name}.{schema.overload_name}".rstrip("."))
    return groups


def literal(text: str) -> str:
    lines = textwrap.wrap(text, 94, drop_whitespace=False)
    return "\n ".join(f'"{line}"' for line in lines)


def main() -> None:
    print("// `make docs` writes this: parameters in order, and the overloads that have them.")
    for parameters, names in sorted(overloads_by_parameters().items()):
        entry = "{" + literal(parameters) + ", " + literal(" ".join(sorted(names))) + "},"
        print(entry if len(entry) <= 100 else entry.replace('", "', '",\n "'))


if __name__ == "__main__":
    main()
