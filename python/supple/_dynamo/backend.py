"""What `torch.compile(model, backend="supple")` finds through the entry point."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.fx import GraphModule

from supple._dynamo import direct
from supple._dynamo.options import Options
from supple._dynamo.program import forget_modules
from supple._dynamo.ranges import correct_nms_range
from supple.errors import CompileError


def backend(
    graph: GraphModule,
    example: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`mode` chooses among Inductor's ways of tuning, and has no meaning here."""
    chosen = Options.read(options or {})
    correct_nms_range(graph)
    if direct.suits(graph, example):
        # What is refused here gets a second chance in pieces, and is reported there.
        with contextlib.suppress(CompileError):
            return direct.compile_directly(graph, example, chosen)
    # Importing AOTAutograd's partitioner takes longer than compiling a small model.
    from supple._dynamo.functional import compile_functionally

    return compile_functionally(graph, example, chosen)


# `torch.compiler.reset()` calls this.
backend.reset = forget_modules  # type: ignore[attr-defined]
