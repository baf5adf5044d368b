"""Peak resident memory. It imports no torch, whose size would count."""

import resource
import sys


def peak_resident_bytes(whose: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(whose).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
