"""What every backend module provides.

A module defines ``open_backend(folder, manifest, options) -> Backend``. One that has slow work to
do once on each board, such as building an engine, also defines
``prepare(folder, manifest, options) -> dict``; staging calls it and reports the result. It logs its
progress and keeps what it made under ``options.cache``.
"""

from typing import Any, Dict, NamedTuple, Optional

import numpy as np

Arrays = Dict[str, np.ndarray]


class RunOptions(NamedTuple):
    threads: Optional[int] = None  # None leaves the choice to the runtime
    cache: Optional[str] = None  # a folder for what `prepare` makes; None is the user's cache


class Backend:
    """Runs one model file. One thread uses it at a time."""

    def run(self, inputs: Arrays) -> Arrays:
        """Return the outputs under the source model's names, in its layout, dequantized.

        The call returns when the device has finished. The backend may own the arrays, which are
        then valid until its next run.
        """
        raise NotImplementedError

    def describe(self) -> Dict[str, Any]:
        """What really runs: at least ``runtime``, ``version`` and ``device`` (cpu, gpu, ...)."""
        raise NotImplementedError

    def sibling(self) -> "Optional[Backend]":
        """A backend for another thread that shares this one's weights, if the runtime can."""
        return None

    def close(self) -> None:
        """Free what garbage collection would not."""
