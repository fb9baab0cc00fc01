"""Where edgekit keeps its own files on the host."""

import os
from pathlib import Path


def home() -> Path:
    """Not ``~/.edgekit``: that belongs to a board, and a host can be someone else's board."""
    if chosen := os.environ.get("EDGEKIT_HOME"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "edgekit"


def cache_folder(kind: str) -> Path:
    """A folder for one kind of thing that can be made again. `edgekit cache` trims its entries."""
    folder = home() / "cache" / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def shipped(name: str) -> Path:
    """One of the data folders: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parent / name
