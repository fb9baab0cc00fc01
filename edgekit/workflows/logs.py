"""`logs`: the end of each board's log."""

import time
from collections.abc import Callable
from typing import Any

from edgekit.fleet.board import Board
from edgekit.fleet.condition import Entry, entries_of
from edgekit.fleet.link import Link, printable
from edgekit.runtime.errors import InputError
from edgekit.workflows.boards import File, each_board, find_boards


def logs(
    *,
    device: str,
    inventory: File = None,
    ssh_config: File = None,
    lines: int = 100,
    follow: Callable[[str, str], object] | None = None,
) -> dict[str, Any]:
    """`follow` is given the board's name and each line, old and new, until Ctrl-C."""
    if lines < 0:
        raise InputError("--lines starts at 0.")
    boards = find_boards(device, inventory, ssh_config)

    def read(board: Board) -> Entry:
        with Link(board) as link:
            part = link.ask("log", lines=lines)
            while follow:
                for line in part["lines"]:
                    follow(board.name, printable(line))
                time.sleep(0.5)
                part = link.ask("log", lines=lines, after=part["position"])
        return {"name": board.name, "lines": [printable(line) for line in part["lines"]]}

    return {"boards": entries_of(boards, each_board(boards, read, len(boards) if follow else 16))}
