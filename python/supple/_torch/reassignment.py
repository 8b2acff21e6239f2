"""What becomes of the attributes that a model assigns to while it is recorded.

A tensor that is replaced by one like it becomes state, if it was read or is a buffer. Anything else
is put back, which is right unless a later call would have read it and it depends on the inputs.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves

from supple._torch.libraries import MEMOS
from supple._torch.placeholder import Placeholder
from supple._torch.recording import Recording
from supple._torch.snapshot import Change
from supple.errors import CompileError

_MEMO_NAMES = frozenset(name for names in MEMOS.values() for name in names)


@dataclass
class Reassignments:
    new_state: list[tuple[Change, int]] = field(default_factory=list)
    """With the position in the attribute. The model must be recorded again once these are state."""
    dropped: list[Change] = field(default_factory=list)
    """Those that are put back although they depend on the inputs."""


def record_reassignments(recording: Recording, changes: list[Change]) -> Reassignments:
    found, writes = Reassignments(), []
    for change in changes:
        if change.key in _MEMO_NAMES:
            continue
        (olds, old_form), (news, new_form) = tree_flatten(change.old), tree_flatten(change.new)
        if old_form != new_form:
            olds = [None] * len(news)
        for leaf, (old, new) in enumerate(zip(olds, news, strict=True)):
            if new is old or not isinstance(new, torch.Tensor):
                continue
            was_read = id(old) in recording.held.tensors
            if was_read and recording.to_core(old).has_value_of(recording.to_core(new)):
                continue
            if (was_read or change.is_buffer) and _is_like(old, new):
                if not recording.state.reassigns(change, leaf):
                    found.new_state.append((change, leaf))
                writes.append((old, recording.call("clone", self=new)))
            elif was_read:
                raise CompileError(
                    f"the model reads and then replaces its '{change.key}' by a tensor of another "
                    "shape or type; state that lasts from call to call must keep both"
                )
            elif isinstance(new, Placeholder) and new.handle.depends_on_inputs():
                found.dropped.append(change)
    for old, value in [] if found.new_state else writes:
        recording.call("copy_", self=old, src=value)
    return found


def _is_like(old: Any, new: torch.Tensor) -> bool:
    # As text, a symbolic size is compared without a branch.
    return isinstance(old, torch.Tensor) and (old.dtype, list(map(str, old.shape))) == (
        new.dtype,
        list(map(str, new.shape)),
    )


def tensors_replaced_by(changes: list[Change]) -> dict[int, tuple[str, torch.Tensor]]:
    """The attributes' names and the tensors that they held, by the identities of those."""
    return {
        id(old): (change.key, old)
        for change in changes
        for old in tree_leaves(change.old)
        if isinstance(old, torch.Tensor)
    }
