"""Imports optional packages, and names the command that installs a missing one."""

import importlib
import json
import shlex
import sys
from importlib import metadata
from typing import Any
from urllib.parse import unquote, urlparse

from edgekit.runtime.errors import InputError


def install_command(extra: str) -> str:
    """Installs from wherever this edgekit came from, since it is on no package index."""
    try:
        origin = json.loads(metadata.distribution("edgekit").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url, flags = origin.get("url", ""), []
    if "vcs_info" in origin:
        wanted = f"edgekit[{extra}] @ {origin['vcs_info']['vcs']}+{url}"
    elif url.startswith("file:"):
        wanted = f"{unquote(urlparse(url).path)}[{extra}]"
        flags = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    else:
        wanted = f"edgekit[{extra}] @ {url}" if url else f".[{extra}]"
    return shlex.join([sys.executable, "-m", "pip", "install", *flags, wanted])


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}, which is not installed. "
            f"Install it with: {install_command(extra)}"
        ) from error
