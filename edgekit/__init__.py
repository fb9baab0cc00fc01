"""Converts, verifies, deploys and benchmarks vision models for small boards.

This file travels to the board, so it runs on Python 3.6 and imports nothing heavy.
"""

import os
from typing import TYPE_CHECKING, Optional, Union

if TYPE_CHECKING:
    from edgekit.runtime.model import Model

__version__ = "0.1.0"


def load(bundle: "Union[str, os.PathLike[str]]", threads: Optional[int] = None) -> "Model":
    """Open a bundle as a callable: an image goes in and the fields of ``predict`` come out."""
    from edgekit.runtime.backends.base import RunOptions
    from edgekit.runtime.manifest import read_manifest, verify_files
    from edgekit.runtime.model import open_model

    folder = os.fspath(bundle)
    verify_files(folder, read_manifest(folder))
    return open_model(folder, RunOptions(threads=threads))
