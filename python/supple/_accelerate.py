"""The function that makes a model run compiled in place."""

from typing import TypeVar

from supple.errors import CompileError

Model = TypeVar("Model")


def accelerate(
    model: Model, *, threads: int | None = None, target: str | None = None, fallback: bool = True
) -> Model:
    """Makes calls of a model run compiled, and with them `generate()` and pipelines.

    It compiles on the first call, and again if the model changes. Calls in training mode, and calls
    that record gradients, run in PyTorch.

    Args:
        model: A `torch.nn.Module`. It is changed in place, and returned.
        threads: As for `compile`.
        target: As for `compile`.
        fallback: Whether a call that cannot be compiled runs in PyTorch, which is logged once and
            counted in `stats().fallbacks`. Otherwise it raises `supple.Error`.
    """
    import torch

    from supple._torch.accelerated import AcceleratedCall, entry_points

    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise CompileError(f"accelerate takes a torch.nn.Module, not a {type(model).__name__}")
    for layer in entry_points(model):
        # Where `Module.compile` puts its own. Hence `forward` stays, and copies are plain models.
        layer._compiled_call_impl = AcceleratedCall(layer, threads, target, fallback)
    return model
