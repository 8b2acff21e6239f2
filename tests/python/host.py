"""What this machine can run."""

import platform
from pathlib import Path


def _targets():
    if platform.machine() != "x86_64":
        return ["neon"]
    flags = Path("/proc/cpuinfo").read_text().split()
    return ["avx512", "avx2"] if "avx512vl" in flags else ["avx2"]


TARGETS = _targets()
"""The best comes first."""
