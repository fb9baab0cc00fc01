"""Runs a vendor's small query programs."""

import subprocess
from typing import Optional


def ask(*command: str) -> Optional[str]:
    """What the program prints; None if it is not installed, and empty if it fails or hangs."""
    try:
        output = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=5
        )
    except FileNotFoundError:
        return None
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.decode(errors="replace")
