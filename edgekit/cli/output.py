"""What a command prints on standard output."""

import dataclasses
import json
import os
from typing import Any


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return os.fspath(value)


def print_json(document: Any) -> None:
    """Dataclasses and paths may stand anywhere in it."""
    print(json.dumps(document, default=_plain), flush=True)
