"""How many threads a runtime gets."""

import os
from typing import List, Optional


def usable_cores() -> List[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def thread_count(asked: Optional[int]) -> int:
    """By default, runtimes use one thread, or count cores that the affinity mask forbids."""
    return asked or len(usable_cores())
