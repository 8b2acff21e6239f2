"""The record of what ran in PyTorch under `torch.compile`."""

import logging
import threading

_lock = threading.Lock()
_logged: set[str] = set()
_count = 0


def count() -> int:
    return _count


def note(what: str, reason: str, operators: int = 1) -> None:
    """Counts one run, and logs the first of its kind."""
    global _count
    with _lock:
        _count += operators
        is_first = what not in _logged
        _logged.add(what)
    if is_first:
        logging.getLogger("supple").warning("Supple runs %s in PyTorch: %s", what, reason)
