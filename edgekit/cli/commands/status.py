import argparse
from collections import Counter
from typing import Any

from edgekit.cli.arguments import add_device
from edgekit.cli.boards import lookup, show_boards


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)


def _cameras(board: dict[str, Any]) -> str | None:
    states = Counter(camera["state"] for camera in board.get("cameras", ()))
    return ", ".join(f"{count} {state}" for state, count in states.items()) or None


def run(args: argparse.Namespace) -> int:
    from edgekit.workflows.status import status

    columns = {
        "model": lambda board: board.get("model"),
        "runs": lambda board: board.get("target") and f"{board['target']} {board['precision']}",
        "fps": lambda board: board.get("fps"),
        "age ms": lambda board: (board.get("age_ms") or {}).get("p90"),
        "°C": lambda board: board.get("temperature_c"),
        "cameras": _cameras,
        "sink drops": lambda b: sum(s["dropped"] for s in b["sinks"]) if b.get("sinks") else None,
        "drift": lambda board: bool(board["drift"]) if board.get("good") else None,
    }
    return show_boards(args, status(**lookup(args)), ("running", "trial", "stopped"), columns)
