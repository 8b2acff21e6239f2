"""Stand-ins for the few functions of popular libraries that would pin a size or branch on one.

They are in place only during a recording. Each takes the library's own function first, and leaves
real tensors to it, since other threads see the stand-ins too.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import _disable_current_modes

from supple._torch.placeholder import Placeholder

Function = Callable[..., Any]

MEMOS = {
    "transformers": ("_output_capturing_hooks_installed",),
    "torchvision": ("cell_anchors", "scales", "map_levels"),
}
"""Attributes that a library's layers set only to save work in their next call."""


def nms_in_groups(boxes: Any, scores: Any, groups: Any, iou_threshold: Any) -> Any:
    """PyTorch has no such operator, so the call goes to the recording's function mode."""
    return torch.overrides.handle_torch_function(
        nms_in_groups, (boxes,), boxes, scores, groups, iou_threshold
    )


def _batched_nms(own: Function, boxes: Any, scores: Any, idxs: Any, iou_threshold: Any) -> Any:
    """torchvision moves a few boxes apart by class, which rounds them, and loops over the classes
    of many. This takes the same way without a branch."""
    if not isinstance(boxes, Placeholder):
        return own(boxes, scores, idxs, iou_threshold)
    limit = 4000 if boxes.device.type == "cpu" else 100_000
    are_many = torch.full((), boxes.numel()) > limit
    span = F.pad(boxes.flatten(), (0, 1), value=-torch.inf).max() + 1
    moved = torch.where(are_many, boxes, boxes + (idxs.to(boxes.dtype) * span)[:, None])
    return nms_in_groups(moved, scores, idxs.long() * are_many, iou_threshold)


def _batch_images(own: Function, self: Any, images: list[Any], size_divisible: int = 32) -> Any:
    """It rounds the sizes up through `float` and `int`."""
    if not isinstance(images[0], Placeholder):
        return own(self, images, size_divisible)
    channels, *sides = (max(sizes) for sizes in zip(*(x.shape for x in images), strict=True))
    height, width = (
        (side + size_divisible - 1) // size_divisible * size_divisible for side in sides
    )
    return torch.stack(
        [
            F.pad(x, (0, width - x.size(2), 0, height - x.size(1), 0, channels - x.size(0)))
            for x in images
        ]
    )


def _setup_scales(own: Function, features: list[Any], image_shapes: Any, *rest: Any) -> Any:
    """The pooler keeps the scales of its first call for good, so the example's stand for all."""
    if not isinstance(features[0], Placeholder):
        return own(features, image_shapes, *rest)

    def example(shape: Any) -> list[int]:
        return [size.node.hint if type(size) is torch.SymInt else size for size in shape]

    outlines = [SimpleNamespace(shape=example(feature.shape)) for feature in features]
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        return own(outlines, [example(shape) for shape in image_shapes], *rest)


def _window_mask_sizes(own: Function, self: Any, query_length: Any) -> Any:
    """It asks whether the window is full, which would cost a variant."""
    if type(self.cumulative_length) is not torch.SymInt:
        return own(self, query_length)
    kept = min(self.cumulative_length, self.sliding_window - 1)
    return kept + query_length, self.cumulative_length - kept


def _keep_causal_mask(*_: Any, **__: Any) -> bool:
    """The answer under `is_exporting`, which it gives only after a branch on the mask's size."""
    return False


_STAND_INS: dict[str, Function] = {
    "torchvision.ops:batched_nms": _batched_nms,
    "torchvision.ops.boxes:batched_nms": _batched_nms,
    # These two serve code that imported `batched_nms` by name.
    "torchvision.ops.boxes:_batched_nms_coordinate_trick": _batched_nms,
    "torchvision.ops.boxes:_batched_nms_vanilla": _batched_nms,
    "torchvision.ops.poolers:_setup_scales": _setup_scales,
    "torchvision.models.detection.transform:GeneralizedRCNNTransform.batch_images": _batch_images,
    "transformers.cache_utils:DynamicSlidingWindowLayer.get_mask_sizes": _window_mask_sizes,
    "transformers.masking_utils:_ignore_causal_mask_sdpa": _keep_causal_mask,
}


def replacements() -> Iterator[tuple[Any, str, Function]]:
    """Owner, name and stand-in, for each function that an imported library has."""
    for place, stand_in in _STAND_INS.items():
        module, _, path = place.partition(":")
        *classes, name = path.split(".")
        owner: Any = sys.modules.get(module)
        for each in classes:
            owner = getattr(owner, each, None)
        if own := getattr(owner, name, None):
            yield owner, name, _bound(stand_in, own)


def _bound(stand_in: Function, own: Function) -> Function:
    # A partial would not become a method.
    return functools.wraps(own)(lambda *args, **kwargs: stand_in(own, *args, **kwargs))
