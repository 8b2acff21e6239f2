"""A compiled model, as Python calls it."""

import os
import sys
import threading
from pathlib import Path
from typing import Any, Protocol

from supple import _core, _tree
from supple._convention import Convention
from supple.errors import CompileError, Error, InputError


class Source(Protocol):
    """A model that further variants can be compiled from."""

    own_example: tuple[tuple[Any, ...], dict[str, Any]] | None
    """The arguments to compile for, if the model brings them or needs none."""
    takes_new_structures: bool
    """Whether arguments of another structure, such as a None for a tensor, may get a variant."""

    def add_variant(
        self, native: _core.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None: ...


class Module:
    """Made by `supple.compile` and `supple.load`. Call it as you would the model.

    Tensors in give tensors out, and NumPy arrays in give arrays out. Any number of threads may
    call one module at once.
    """

    def __init__(self, native: _core.Module, source: Source | None) -> None:
        self._native = native
        self._call_directly = native.call_directly
        self._source = source
        self._conventions: list[Convention] = []
        self._lock = threading.Lock()
        self._adopt_variants()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and (result := self._call_directly(args)) is not None:
            return result
        return self._call_by_convention(args, kwargs)

    @property
    def signature(self) -> str:
        """The types of inputs and outputs, such as `(ids: i64[batch, seq]) -> f32[batch, 384]`."""
        self._require_compiled()
        signatures = [self._native.signature(i) for i in range(len(self._conventions))]
        return "\n".join(dict.fromkeys(signatures))

    def explain(self) -> str:
        """For each variant: what it assumes and requires, its kernels, and what they fuse."""
        self._require_compiled()
        return self._native.explain()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes every variant, and the weights, to one file. A failure leaves an old one whole."""
        self._require_compiled()
        self._native.save(Path(path))

    def __repr__(self) -> str:
        return (
            f"<supple.Module {self.signature if self._conventions else 'awaiting its first call'}>"
        )

    def _require_compiled(self) -> None:
        if not self._conventions:
            raise Error("the module is not compiled yet: call it once, or give example inputs")

    def _compile_variant(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        assert self._source is not None
        self._source.add_variant(self._native, args, kwargs)
        self._adopt_variants()

    def _adopt_variants(self) -> None:
        for variant in range(len(self._conventions), self._native.variant_count()):
            convention = Convention.of_variant(self._native, variant)
            self._conventions.append(convention)
            if convention.is_flat():
                self._native.allow_direct_calls(variant, convention.result != _tree.TENSOR)

    def _call_by_convention(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        refusals: list[_core.Refusal] = []
        variant, has_compiled = 0, False
        while True:
            if variant == len(self._conventions):
                if has_compiled:
                    raise InputError(refusals[-1].message)
                with self._lock:
                    # Another thread may have compiled the variant that this call needs.
                    has_compiled = variant == len(self._conventions)
                    if has_compiled:
                        self._compile_for_call(args, kwargs, refusals)
            convention = self._conventions[variant]
            if (inputs := convention.match(args, kwargs)) is not None:
                torch = sys.modules.get("torch") if convention.is_pytorch else None
                tensor_type = getattr(torch, "Tensor", object)
                outputs = self._native.call(variant, inputs, tensor_type)
                if isinstance(outputs, list):
                    return _tree.unflatten(convention.result, iter(outputs))
                refusals.append(outputs)
            variant += 1

    def _compile_for_call(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refusals: list[_core.Refusal]
    ) -> None:
        """Adds a variant that takes a call which the others refused, or raises the reason."""
        if not self._conventions:
            return self._compile_variant(args, kwargs)
        if refusals:
            assumptions = [refusal for refusal in refusals if refusal.is_assumption]
            is_final = any(not (r.is_assumption or r.is_signature) for r in refusals)
            if self._source is None or is_final or not assumptions:
                raise InputError(_core.describe_refusals(refusals))
            problem = assumptions[0].message
        else:
            mismatch = self._conventions[0].describe_mismatch(args, kwargs)
            problem = f"{mismatch}; the signature is {self.signature}"
            if self._source is None or not self._source.takes_new_structures:
                raise InputError(problem)
        if len(self._conventions) == _core.max_variants:
            raise InputError(
                f"{problem}. The module already has {_core.max_variants} variants, which is the "
                "limit; explain() shows what each one assumes."
            )
        try:
            self._compile_variant(args, kwargs)
        except CompileError as error:
            raise InputError(f"{problem}. Compiling for these arguments failed: {error}") from error
