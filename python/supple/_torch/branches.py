"""Finds the branches on sizes that make no difference, by recording their other sides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from supple import _core
from supple._torch.reassignment import Reassignments
from supple.errors import CompileError

MAX_EXTRA_RECORDINGS = 8


@dataclass
class Trace:
    recorder: _core.Recorder
    convention: str
    written: list[Any] = field(default_factory=list)
    """The tensors that it took for constants, and that the model wrote to."""
    reassignments: Reassignments = field(default_factory=Reassignments)

    @cached_property
    def meaning(self) -> str:
        """Equal for two traces only if one compiled program serves both."""
        effects = [len(self.written), len(self.reassignments.new_state)]
        dropped = [change.key for change in self.reassignments.dropped]
        return f"{self.convention}{effects}{dropped}{self.recorder.fingerprint()}"


def discharge_branches(trace: Trace, record: Callable[[dict[str, bool]], Trace]) -> None:
    """Drops the checks that are not needed. `record` takes the answers to force."""
    budget = MAX_EXTRA_RECORDINGS

    def all_paths_agree(answers: dict[str, bool], forced: dict[str, bool]) -> bool:
        """Two branches may each be harmless and yet matter together, so every path is tried."""
        nonlocal budget
        prefix = dict(forced)
        for question, answer in answers.items():
            if question in forced:
                continue
            if budget == 0:
                return False
            budget -= 1
            flipped = prefix | {question: not answer}
            try:
                other = record(flipped)
            except CompileError:
                return False
            if other.meaning != trace.meaning or not all_paths_agree(
                other.recorder.branches(), flipped
            ):
                return False
            prefix[question] = answer
        return True

    taken = trace.recorder.branches()
    kept = dict(taken)
    for question in taken:
        without = {other: answer for other, answer in kept.items() if other != question}
        if all_paths_agree(taken, without):
            kept = without
    for question in taken.keys() - kept.keys():
        trace.recorder.discharge(question)
