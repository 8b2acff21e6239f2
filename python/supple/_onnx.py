"""An ONNX model as the source of a module's variants."""

from pathlib import Path
from typing import Any

from supple import _core
from supple._call import Call
from supple.errors import CompileError


class OnnxSource:
    """The first variant trusts the names of dimensions. If a call belies them, the next won't."""

    takes_new_structures = False

    def __init__(self, model: Path | bytes) -> None:
        self.own_example: tuple[tuple[Any, ...], dict[str, Any]] | None = ((), {})
        self._path = model.absolute() if isinstance(model, Path) else None
        self._content = b"" if isinstance(model, Path) else model
        self._stamp = self._file_stamp()

    def state(self, name: str) -> Any:
        raise KeyError(name)

    def add_variant(self, native: _core.Module, call: Call) -> None:
        if self._file_stamp() != self._stamp:
            raise CompileError(f"{self._path} has changed since it was compiled")
        native.add_onnx(self._path, self._content, native.variant_count() == 0)

    def _file_stamp(self) -> tuple[int, int] | None:
        if self._path is None or not self._path.is_file():
            return None
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns
