"""An ONNX model as the source of a module's variants."""

from pathlib import Path
from typing import Any, NamedTuple

from supple import _core
from supple._call import Call
from supple._convention import Convention, bind, describe
from supple._tree import TENSOR, Spec
from supple.errors import CompileError, InputError


class Declared(NamedTuple):
    """An input or an output, as the file has it."""

    name: str
    element_type: int
    shape: list[int | str | None]
    is_sequence: bool
    is_optional: bool
    has_initializer: bool


class OnnxSource:
    """It compiles with no example if it can. Each further variant has a call as its example."""

    def __init__(self, model: Path | bytes) -> None:
        self.own_example: tuple[tuple[Any, ...], dict[str, Any]] | None = ((), {})
        self._path = model.absolute() if isinstance(model, Path) else None
        self._content = b"" if isinstance(model, Path) else model
        self._stamp = self._file_stamp()
        inputs, outputs, self.details, self.properties = _core.describe_onnx(
            self._path, self._content
        )
        self.inputs = [Declared(*each) for each in inputs]
        self.outputs = [Declared(*each) for each in outputs]
        self.positional = [each.name for each in self.inputs if not each.has_initializer]
        self.takes_new_structures = any(
            each.is_sequence or each.is_optional or each.has_initializer for each in self.inputs
        )
        self._is_first = True

    def start_again(self) -> None:
        """The next variant is the first of a new module."""
        self._is_first = True

    def state(self, name: str) -> Any:
        raise KeyError(name)

    def add_variant(self, native: _core.Module, call: Call) -> None:
        if self._file_stamp() != self._stamp:
            raise CompileError(f"{self._path} has changed since it was compiled")
        if self._is_first:
            self._is_first = False
            translated = _core.translate_onnx(self._path, self._content, None, None)
            arguments = dict.fromkeys(self.positional, TENSOR)
        else:
            given = self._arguments_of(call)
            tensors: dict[str, Any] = {}
            arguments = {name: describe(name, value, tensors) for name, value in given.items()}
            translated = _core.translate_onnx(
                self._path,
                self._content,
                {name: _shapes(value) for name, value in given.items()},
                lambda _, is_random: (list(tensors.values()), call.seed() if is_random else 0),
            )
        if translated:
            native.add_graph(translated.graph, self._convention(arguments, translated.outputs))

    def _arguments_of(self, call: Call) -> dict[str, Any]:
        """In the order of the file's inputs, without the optional ones that are None."""
        given = bind(self.positional, call.args, call.kwargs)
        if unknown := given.keys() - {each.name for each in self.inputs}:
            names = ", ".join(self.positional)
            raise InputError(f"the model has no input '{min(unknown)}'; its inputs are {names}")
        arguments = {}
        for each in self.inputs:
            if (value := given.get(each.name)) is not None:
                if each.is_sequence != isinstance(value, (list, tuple)):
                    kind = "a list" if each.is_sequence else "a tensor or an array"
                    raise InputError(f"input '{each.name}' must be {kind}")
                arguments[each.name] = value
            elif not each.is_optional and not each.has_initializer:
                raise InputError(f"input '{each.name}' is missing")
        return arguments

    def _convention(self, arguments: dict[str, Spec], outputs: list[tuple[str, int]]) -> str:
        results = [_result(*form) for form in outputs]
        result = results[0] if len(results) == 1 else _container("tuple", results)
        defaults = {each.name: None for each in self.inputs if each.is_optional}
        return Convention(self.positional, arguments, result, defaults, is_pytorch=False).to_json()

    def _file_stamp(self) -> tuple[int, int] | None:
        if self._path is None or not self._path.is_file():
            return None
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns


def _shapes(value: Any) -> list[list[int]]:
    items = value if isinstance(value, (list, tuple)) else [value]
    return [list(getattr(item, "shape", ())) for item in items]


def _container(kind: str, items: list[Spec]) -> Spec:
    return [kind, f"builtins:{kind}", [list(entry) for entry in enumerate(items)]]


def _result(kind: str, length: int) -> Spec:
    if kind == "absent":
        return ["constant", "NoneType", None]
    return _container("list", [TENSOR] * length) if kind == "list" else [kind]
