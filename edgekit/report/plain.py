"""What JSON does not take by itself."""

import dataclasses
import os
from typing import Any


def plain(value: Any) -> Any:
    """A `default` for `json.dumps`: dataclasses, arrays and paths."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)
