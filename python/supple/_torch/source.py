"""A PyTorch module or function as the source of a module's variants."""

import contextlib
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from supple import _complex, _core, _tree
from supple._call import Call
from supple._convention import Convention, bind, describe, name_at
from supple._torch import symbols
from supple._torch.branches import Trace, discharge_branches
from supple._torch.cache_updates import CacheUpdates
from supple._torch.dimensions import Declarations, read_dynamic_shapes, require_declared
from supple._torch.example import Example
from supple._torch.reassignment import Reassignments, record_reassignments, tensors_replaced_by
from supple._torch.recording import LeftOverError, Recording
from supple._torch.snapshot import HeldTensors, assigned, attributes_restored
from supple._torch.state import State, shares_memory
from supple.errors import CompileError, Error, InputError

Record = Callable[[HeldTensors, dict[str, bool], Example], Trace]


class TorchSource:
    takes_new_structures = True

    def __init__(self, model: Callable[..., Any], dynamic_shapes: Any) -> None:
        self.own_example: tuple[tuple[Any, ...], dict[str, Any]] | None = None
        self.positional = [p.name for p in _parameters(model) if p.kind < p.VAR_POSITIONAL]
        self.declarations: Declarations | None = None
        self._model = model
        self._dynamic_shapes = dynamic_shapes
        self._defaults = _constant_defaults(model)
        self._state = State(model)
        self._dropped: dict[int, tuple[str, torch.Tensor]] = {}
        self._variants: list[tuple[Record, Example, int]] = []
        self._fixed_sizes: dict[tuple[str, int], int] = {}

    def state(self, name: str) -> Any:
        return _complex.as_pairs(self._state.for_writing(name))

    def add_variant(self, native: _core.Module, call: Call) -> None:
        args, kwargs = call.args, call.kwargs
        example: dict[str, Any] = {}
        try:
            arguments = bind(self.positional, args, kwargs)
            specs = {name: describe(name, value, example) for name, value in arguments.items()}
        except InputError as error:
            raise CompileError(str(error)) from None
        if self._dynamic_shapes is not None and self.declarations is None:
            self.declarations = read_dynamic_shapes(self._dynamic_shapes, arguments)

        devices = (value.device for value in example.values() if isinstance(value, torch.Tensor))
        device = next((each for each in devices if each.type == "cuda"), torch.device("cpu"))
        # `record` lasts, and must not keep the caller's tensors alive.
        outlines, by_position = (
            {path: _outline(value) for path, value in example.items()},
            len(args),
        )

        def record(held: HeldTensors, forced_branches: dict[str, bool], data: Example) -> Trace:
            recording = Recording(held, forced_branches, device, self._state, data)
            try:
                with self._state.separated():
                    result, changes = self._record(recording, specs, outlines, by_position)
            finally:
                # The collector cannot see what a recorder holds.
                recording.recorder.release_example()
            convention = Convention(self.positional, specs, result, self._defaults).to_json()
            return Trace(recording.recorder, convention, recording.written_constants(), changes)

        held = HeldTensors()
        trace, observed = self._settle(record, held, Example.of(example, self._state, call.seed))
        if self.has_changed(held):
            raise CompileError(
                "the model has changed since it was compiled, or this call is the first to write "
                "to one of its tensors; compile it again"
            )
        self._refuse_hidden_state(trace, held, lambda: record(HeldTensors(), {}, observed))
        native.add_graph(trace.recorder.graph, trace.convention, device.type)
        self._variants.append((record, observed, hash(trace.meaning)))

    def _settle(self, record: Record, held: HeldTensors, data: Example) -> tuple[Trace, Example]:
        """Records until no path that is tried shows more state, and drops needless branches."""

        def with_state(forced: dict[str, bool], data: Example) -> Trace:
            trace = record(held, forced, data)
            for change, leaf in trace.reassignments.new_state:
                self._state.add_reassigned(change, leaf)
            if trace.reassignments.new_state:
                return with_state(forced, data)
            # A tensor outlives a call if two recordings both write to it.
            again = record(held, forced, data).written if trace.written else []
            lasting = [a for a in trace.written if any(shares_memory(a, b) for b in again)]
            for tensor in lasting:
                self._state.add_written(tensor, held)
            return with_state(forced, data) if lasting else trace

        trace = with_state({}, data)
        observed, state = Example(trace.recorder.observed()), len(self._state.places)
        discharge_branches(trace, lambda forced: with_state(forced, observed))
        is_settled = len(self._state.places) == state
        return (trace, observed) if is_settled else self._settle(record, held, data)

    def _refuse_hidden_state(
        self, trace: Trace, held: HeldTensors, record_again: Callable[[], Trace]
    ) -> None:
        """What is put back after a recording must not be what a later call would read."""
        dropped = trace.reassignments.dropped
        self._dropped |= tensors_replaced_by(dropped)
        names = [self._dropped[each][0] for each in self._dropped.keys() & held.tensors.keys()]
        with contextlib.ExitStack() as undo:
            for change in dropped:
                undo.enter_context(assigned(change.table, change.key, change.new))
            try:
                if dropped:
                    record_again()
            except LeftOverError:
                names = [change.key for change in dropped]
            except CompileError:
                pass  # It went another way, for which the example has no answers.
        if names:
            raise CompileError(
                f"the model keeps its '{names[0]}' for a later call; such state must begin as a "
                "tensor, or a tuple of them, and keep its shape and type"
            )

    def has_changed(self, held: HeldTensors) -> bool:
        """Recording the earlier variants again shows any change that bears on their results."""
        return any(
            hash(record(held, {}, observed).meaning) != meaning
            for record, observed, meaning in self._variants
        )

    def _record(
        self,
        recording: Recording,
        specs: dict[str, _tree.Spec],
        example: dict[str, Any],
        by_position: int,
    ) -> tuple[_tree.Spec, Reassignments]:
        """Runs the model once, and returns the structure of its result."""
        inputs = {path: self._add_input(recording, path, value) for path, value in example.items()}
        require_declared(recording, self.declarations or {}, inputs)
        leaves = iter(inputs.values())
        kwargs = {name: _tree.unflatten(spec, leaves) for name, spec in specs.items()}
        caches = CacheUpdates(kwargs)
        args = [kwargs.pop(name_at(self.positional, i)) for i in range(by_position)]
        try:
            with recording.active(), attributes_restored(self._model, recording.held) as changes:
                result = _run_model(self._model, args, kwargs)
        except Exception as error:
            # After an unsupported operator the run is guesswork, and so is any later error.
            if not recording.unsupported:
                if isinstance(error, Error):
                    raise
                raise CompileError(f"the model raised {type(error).__name__}: {error}") from error
        if recording.unsupported:
            lines = "".join(f"\n  {op} at {line}" for op, line in recording.unsupported.items())
            raise CompileError(f"these operators are not supported:{lines}")
        outputs: list[Any] = []
        spec = _describe_result(recording, result, caches, outputs)
        reassignments = record_reassignments(recording, changes)
        recording.recorder.finish(outputs)
        return spec, reassignments

    def _add_input(self, recording: Recording, path: str, value: Any) -> Any:
        if isinstance(value, (int, float)):
            return recording.from_core(recording.recorder.add_number(path, value))
        if not hasattr(value, "dtype"):
            raise CompileError(
                f"argument {path} is a {type(value).__name__}, which is not supported"
            )
        shape, names = list(value.shape), []
        for axis, size in enumerate(shape):
            declared = (self.declarations or {}).get(path, {}).get(axis)
            varies = self.declarations is None or declared is not None
            names.append((declared and declared.name) or f"{path}_{axis}" if varies else "")
            if not varies:
                shape[axis] = self._fixed_sizes.setdefault((path, axis), size)
        dtype = str(value.dtype).removeprefix("torch.")
        if value.kind:
            dtype = "float32" if dtype == "complex64" else "float64"
            shape, names = [*shape, 2], [*names, ""]
        handle = recording.recorder.add_input(path, dtype, shape, names)
        return recording.from_core(recording.viewed_as(value.kind, handle))


def _run_model(model: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """`user_line` stops at this function's frame."""
    return model(*args, **kwargs)


def _describe_result(
    recording: Recording, result: Any, caches: CacheUpdates, outputs: list[Any]
) -> _tree.Spec:
    def leaf(path: str, value: Any) -> _tree.Spec | None:
        if not isinstance(value, (torch.Tensor, *symbols.SYMBOLIC)):
            return None
        if kind := _complex.kind_of(value):
            outputs.append(recording.call("view_as_real", self=value).handle)
            return [kind]
        # A copy, since reassigning an attribute is recorded as a write to its old tensor.
        is_tensor = isinstance(value, torch.Tensor)
        outputs.append(
            recording.to_core(recording.call("clone", self=value) if is_tensor else value)
        )
        return _tree.TENSOR if is_tensor else ["item"]

    try:
        return caches.flatten_result(result, "the model's result", leaf)
    except TypeError as error:
        raise CompileError(str(error)) from None


def _outline(value: Any) -> Any:
    is_tensor = hasattr(value, "dtype") and not isinstance(value, float)
    if not is_tensor:
        return value
    return SimpleNamespace(shape=value.shape, dtype=value.dtype, kind=_complex.kind_of(value))


def _parameters(model: Callable[..., Any]) -> list[inspect.Parameter]:
    function = model.forward if isinstance(model, torch.nn.Module) else model
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []  # PyTorch's built-in functions have no signature.


def _constant_defaults(model: Callable[..., Any]) -> dict[str, Any]:
    plain = (type(None), bool, int, float, str)
    return {p.name: p.default for p in _parameters(model) if type(p.default) in plain}
