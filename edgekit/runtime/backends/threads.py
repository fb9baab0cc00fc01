"""How many threads a runtime gets."""

import os
from typing import Optional


def thread_count(asked: Optional[int]) -> int:
    """By default, runtimes use one thread, or count cores that the affinity mask forbids."""
    if asked:
        return asked
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
