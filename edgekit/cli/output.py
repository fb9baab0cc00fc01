"""What a command prints on standard output."""

import json
from typing import Any

from edgekit.report.plain import plain


def print_json(document: Any) -> None:
    """Dataclasses and paths may stand anywhere in it."""
    print(json.dumps(document, default=plain), flush=True)
