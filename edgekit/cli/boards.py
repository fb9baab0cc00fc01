"""What the commands that work on boards share."""

import argparse
import logging
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

from edgekit.cli.output import print_json

Entry = dict[str, Any]
Columns = Mapping[str, Callable[[Entry], Any]]

log = logging.getLogger(__name__)


def lookup(args: argparse.Namespace) -> dict[str, Any]:
    return {"device": args.device, "inventory": args.inventory, "ssh_config": args.ssh_config}


def device_flags(args: argparse.Namespace, device: str) -> str:
    """What the next command needs to find a board as this one did."""
    flags = {"--device": device, "--inventory": args.inventory, "--ssh-config": args.ssh_config}
    return shlex.join(word for pair in flags.items() if pair[1] for word in pair)


def show_boards(
    args: argparse.Namespace,
    document: dict[str, Any],
    good: Collection[str],
    columns: Columns | None = None,
) -> int:
    """Print the boards, and return the exit status."""
    from edgekit.report.tables import print_table

    boards = document["boards"]
    if args.json:
        print_json(document)
    else:
        columns = columns or {}
        rows = (
            [b["name"], b["status"], b["release"], *(value(b) for value in columns.values())]
            for b in boards
        )
        print_table(["board", "status", "release", *columns], rows)
    return remark_on(boards, good)


def remark_on(boards: list[Entry], good: Collection[str]) -> int:
    """Log reasons and notes. The exit status is 1 if any board has a status that is not `good`."""
    from edgekit.fleet.link import printable

    remarks: dict[tuple[int, str], list[str]] = defaultdict(list)
    for board in boards:
        if board.get("reason"):
            level = logging.INFO if board["status"] in good else logging.ERROR
            remarks[level, board["reason"]].append(board["name"])
        for note in (*board.get("notes", ()), *board.get("problems", ()), *board.get("drift", ())):
            remarks[logging.WARNING, note].append(board["name"])
    for (level, text), names in sorted(remarks.items()):
        log.log(level, "%s: %s", ", ".join(names), printable(text))
    return int(any(board["status"] not in good for board in boards))
