"""What the kernel tells about this process and its machine. Standard library only."""

import os
import re
from typing import Optional


def system_path(name: str) -> str:
    """`EDGEKIT_SYSROOT` stands in for `/`."""
    return os.path.join(os.environ.get("EDGEKIT_SYSROOT") or "/", name)


def read_number(path: str, after: str = "") -> Optional[int]:
    """The first whole number in a file, or the one that follows a line's opening words."""
    try:
        with open(path) as file:
            found = re.search(rf"^{after}\s*(\d+)", file.read(), re.MULTILINE)
    except OSError:
        return None
    return int(found.group(1)) if found else None


def _megabytes(path: str, key: str) -> Optional[float]:
    kilobytes = read_number(path, key + ":")
    return round(kilobytes / 1024, 1) if kilobytes else None


def rss_mb() -> Optional[float]:
    return _megabytes("/proc/self/status", "VmRSS")


def peak_rss_mb() -> Optional[float]:
    """Not `getrusage`, whose peak is inherited from the process that started this one."""
    return _megabytes("/proc/self/status", "VmHWM")


def available_mb() -> Optional[float]:
    return _megabytes(system_path("proc/meminfo"), "MemAvailable")
