"""Corrects a range that Dynamo is told of a size, and that is not true."""

import torch
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch.fx import GraphModule

from supple._dynamo import screening

_library: torch.library.Library | None = None
"""The replacement lasts as long as this does."""


def correct_nms_range(graph: GraphModule) -> None:
    """torchvision declares that `nms` keeps at least two boxes, and the graph then asserts it.

    Dropping the assertion would not do, since Dynamo may have settled a branch by it. So the
    declaration is replaced, and the function is traced again.
    """
    global _library
    if _library or "torchvision.nms" not in map(screening.name_of, graph.graph.nodes):
        return
    _library = torch.library.Library("torchvision", "FRAGMENT")
    # The public way takes this operator's declaration from torchvision's own module only.
    entry = torch._library.simple_registry.singleton.find("torchvision::nms")
    entry.fake_impl.register(_kept_boxes, __name__, _library, allow_override=True)
    # This is the one request to start again that Dynamo takes from a back end.
    raise TensorifyScalarRestartAnalysis


def _kept_boxes(boxes: torch.Tensor, scores: torch.Tensor, threshold: float) -> torch.Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)
