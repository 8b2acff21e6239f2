"""Nested arguments and results as a list of leaves, and a description that is plain JSON."""

import dataclasses
import importlib
import itertools
import math
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from supple import _caches, _complex, _core

Spec = list[Any]
"""One of:

[kind] for a leaf;
["constant", type name, value];
[kind, class name, [[key, spec], ...]] for a container or a cache;
["argument", n] in a result, for the nth cache among the arguments;
["updates", result, [[n, attribute, spec or None to delete it], ...]] for a result that comes with
changes to those caches.
"""
Leaf = Callable[[str, Any], Spec | None]

TENSOR: Spec = ["tensor"]
MAX_DEPTH = 64


class Inputs(list[Any]):
    """The leaves of one call's arguments."""

    def __init__(self) -> None:
        self.caches: list[Any] = []
        """In the order in which `flatten` meets them."""


def input_spec(value: Any) -> Spec | None:
    """The spec of a value that is one input of a module."""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return ["float"] if isinstance(value, float) else ["int"]
    if not _core.is_tensor(value):
        return None
    return [kind] if (kind := _complex.kind_of(value)) else TENSOR


def flatten(value: Any, path: str, leaf: Leaf, depth: int = 0) -> Spec:
    """`leaf` sees each value with its path, and returns a spec if it takes it as a leaf.

    Raises TypeError for a value that cannot be described.
    """
    if spec := leaf(path, value) or _constant(value):
        return spec
    if depth == MAX_DEPTH:
        raise TypeError(f"{path} is nested more than {MAX_DEPTH} deep")
    kind, items = _contents(value)
    if not kind:
        raise TypeError(f"{path} is a {type(value).__name__}, which is not supported")
    children = []
    for key, item in items.items():
        is_fixed = kind == "cache" and key in _caches.FIXED
        child = _constant(item) if is_fixed else None
        children.append([key, child or flatten(item, f"{path}.{key}", leaf, depth + 1)])
    return [kind, _remember(type(value)), children]


def matches(spec: Spec, value: Any, inputs: Inputs) -> bool:
    """Whether an argument has this spec. Adds its leaves to `inputs`.

    It runs for each token that a model generates, so it builds no paths and stops early.
    """
    kind = spec[0]
    if len(spec) == 1:
        inputs.append(_complex.as_pairs(value) if kind in _complex.KINDS else value)
        return input_spec(value) == spec
    if kind == "constant":
        return _constant(value) == spec
    if _name_of(type(value)) != spec[1]:
        return False
    found, items = _contents(value)
    if found != kind or len(items) != len(spec[2]):
        return False
    if kind == "cache":
        inputs.caches.append(value)
    elif kind == "dict" and list(items) != [key for key, _ in spec[2]]:
        return False
    for key, child in spec[2]:
        if key not in items or not matches(child, items[key], inputs):
            return False
    return True


def unflatten(spec: Spec, leaves: Iterator[Any], caches: Sequence[Any] = ()) -> Any:
    """The inverse of `flatten`. Where a class cannot be had, a tuple or a dict stands for it."""
    kind = spec[0]
    if kind == "ragged":
        elements, shapes = next(leaves), next(leaves).tolist()
        ends = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
        return [elements[a:b].reshape(shape) for (a, b), shape in zip(ends, shapes, strict=True)]
    if kind in _complex.KINDS:
        return _complex.from_pairs(next(leaves))
    if len(spec) == 1:
        return next(leaves).item() if kind == "item" else next(leaves)
    if kind == "constant":
        return _value_of(spec[1], spec[2])
    if kind == "argument":
        return caches[spec[1]]
    if kind == "updates":
        result = unflatten(spec[1], leaves, caches)
        for number, name, child in spec[2]:
            if child is None:
                del vars(caches[number])[name]
            else:
                vars(caches[number])[name] = unflatten(child, leaves, caches)
        return result
    items = {key: unflatten(child, leaves, caches) for key, child in spec[2]}
    cls = _find_class(spec[1])
    if kind == "list":
        return list(items.values())
    if kind == "tuple":
        return getattr(cls, "_make", cls or tuple)(list(items.values()))
    if cls is None or kind == "dict":
        return OrderedDict(items) if cls is OrderedDict else items
    if issubclass(cls, Mapping):
        return cls(**items)
    # The fields are final values, so __post_init__ must not work on them again.
    instance = object.__new__(cls)
    for key, item in items.items():
        object.__setattr__(instance, key, item)
    return instance


def _contents(value: Any) -> tuple[str, Mapping[Any, Any]]:
    """The kind of a container, or "" for anything else, and its items."""
    if isinstance(value, (tuple, list)) and not dataclasses.is_dataclass(value):
        return "list" if isinstance(value, list) else "tuple", dict(enumerate(value))
    if isinstance(value, Mapping) and all(isinstance(key, (str, int)) for key in value):
        return "fields" if dataclasses.is_dataclass(value) else "dict", dict(value.items())
    if _caches.is_cache(value):
        return "cache", _caches.attributes(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "fields", {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
    return "", {}


def _constant(value: Any) -> Spec | None:
    name = type(value).__name__
    if value is None or isinstance(value, (bool, int, float, str)):
        # Text compares equal to itself where NaN would not, and tells 1 from True.
        return ["constant", name, repr(value) if isinstance(value, float) else value]
    if isinstance(value, type):
        return ["constant", "class", _remember(value)]
    if name in ("device", "dtype") and type(value).__module__ == "torch":
        return ["constant", f"torch.{name}", str(value).removeprefix("torch.")]
    return None


def _value_of(type_name: str, value: Any) -> Any:
    if type_name == "class":
        return _find_class(value)
    if type_name.startswith("torch.") and (torch := sys.modules.get("torch")):
        return torch.device(value) if type_name == "torch.device" else getattr(torch, value)
    return float(value) if type_name == "float" else value


# Remembering classes serves those that no import finds, such as one defined in a function.
_classes: dict[str, type[Any] | None] = {}


def _name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def _remember(cls: type) -> str:
    _classes[_name_of(cls)] = cls
    return _name_of(cls)


def _find_class(name: str) -> type[Any] | None:
    if name not in _classes:
        module, _, qualified_name = name.partition(":")
        # A caller who uses only NumPy must not have PyTorch imported for them.
        if module not in sys.modules and "torch" not in sys.modules:
            return None
        try:
            found: Any = importlib.import_module(module)
            for part in qualified_name.split("."):
                found = getattr(found, part)
        except (ImportError, AttributeError):
            found = None
        _classes[name] = found
    return _classes[name]
