"""How a variant's Python arguments and results map onto its flat inputs and outputs."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from supple import _core, _tree
from supple._tree import TENSOR, Spec
from supple.errors import InputError


@dataclass
class Convention:
    positional: list[str]
    """The names that arguments get by position."""
    arguments: dict[str, Spec]
    """In the order of the inputs."""
    result: Spec
    defaults: dict[str, Any] = field(default_factory=dict)
    """Those that are plain constants. Passing one is the same as leaving it out."""
    is_pytorch: bool = True

    @staticmethod
    def of_variant(native: _core.Module, variant: int) -> "Convention":
        if text := native.convention(variant):
            return Convention(**json.loads(text))
        # A graph from a file takes its inputs by name, and returns its one output or a tuple.
        names, count = native.input_names(variant), native.output_count(variant)
        result = TENSOR if count == 1 else _tuple_of_tensors(count)
        return Convention(names, dict.fromkeys(names, TENSOR), result, is_pytorch=False)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def is_flat(self) -> bool:
        """Whether it takes tensors by position, and returns one or a plain tuple of them."""
        by_position = [(name_at(self.positional, i), TENSOR) for i in range(len(self.arguments))]
        count = len(self.result[2]) if self.result[0] == "tuple" else 0
        is_plain = self.result in (TENSOR, _tuple_of_tensors(count))
        return is_plain and list(self.arguments.items()) == by_position

    def match(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _tree.Inputs | None:
        """The inputs, or None if the arguments have another structure."""
        given = self._bind(args, kwargs)
        if given.keys() != self.arguments.keys():
            return None
        inputs = _tree.Inputs()
        if not all(_tree.matches(spec, given[n], inputs) for n, spec in self.arguments.items()):
            return None
        if len(set(map(id, inputs.caches))) < len(inputs.caches):
            raise InputError("a cache, or a layer of one, occurs twice among the arguments")
        return inputs

    def describe_mismatch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        given = self._bind(args, kwargs)
        if given.keys() != self.arguments.keys():
            return (
                f"the module takes {len(self.arguments)} arguments ({', '.join(self.arguments)}), "
                f"but was given {len(given)} ({', '.join(given)})"
            )
        name = next(
            n
            for n, spec in self.arguments.items()
            if not _tree.matches(spec, given[n], _tree.Inputs())
        )
        wanted, actual = self.arguments[name], describe(name, given[name], {})
        return f"argument '{name}' must be {_in_words(wanted)}, but is {_in_words(actual)}"

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = bind(self.positional, args, kwargs)
        for name, default in self.defaults.items():
            if name in self.arguments:
                given.setdefault(name, default)
            elif name in given and type(given[name]) is type(default) and given[name] == default:
                del given[name]
        return given


def name_at(positional: list[str], position: int) -> str:
    return positional[position] if position < len(positional) else f"arg{position}"


def bind(positional: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All the arguments by name. Those that have a position come first, in its order."""
    given = {name_at(positional, i): value for i, value in enumerate(args)}
    if repeated := given.keys() & kwargs.keys():
        raise InputError(f"argument '{min(repeated)}' was given twice")
    return given | {name: kwargs[name] for name in positional if name in kwargs} | kwargs


def describe(name: str, value: Any, leaves: dict[str, Any]) -> Spec:
    """Adds the tensors and numbers in an argument to `leaves`, by their paths."""

    def leaf(path: str, item: Any) -> Spec | None:
        if spec := _tree.input_spec(item):
            while path in leaves:
                path += "_"
            leaves[path] = item
        return spec

    try:
        return _tree.flatten(value, name, leaf)
    except TypeError as error:
        raise InputError(f"argument {error}") from None


def _tuple_of_tensors(count: int) -> Spec:
    return ["tuple", "builtins:tuple", [[i, TENSOR] for i in range(count)]]


def _in_words(spec: Spec) -> str:
    if spec[0] == "constant":
        return repr(spec[2])
    if len(spec) == 1:
        words = {"tensor": "a tensor or an array", "int": "an int", "float": "a float"}
        return words.get(spec[0], f"a {spec[0]} tensor")
    parts = ", ".join(_in_words(child) for _, child in spec[2][:4])
    return (
        f"a {spec[1].partition(':')[2]} of {len(spec[2])} ({parts}{', ...' * (len(spec[2]) > 4)})"
    )
