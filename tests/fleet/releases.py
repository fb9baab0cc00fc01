"""Small releases, and quick ways to deploy them."""

import json
from dataclasses import dataclass
from pathlib import Path

from edgekit.fleet.link import Link
from edgekit.workflows.deploy import deploy
from edgekit.workflows.status import status
from tests.support.models import write_recipe
from tests.support.servers import until
from tests.support.sshd import fleet_options

PLAN = {"edgekit_plan": {"workers": 1, "threads": 1}}  # so that no board measures its own


@dataclass
class Releases:
    pictures: Path
    bundles: list[Path]  # the same model with different weights

    @property
    def source(self):
        return f"{self.pictures}#fps=20"


def options_for(*boards, **variables):
    """`variables` are by board's name."""
    own = {board.name: PLAN | variables.get(board.name, {}) for board in boards}
    return fleet_options(boards[0].folder.parent, boards, own)


def send(board, subject, source=None, variables=None, **options):
    """Deploy to one board, and return its entry."""
    lookup = options_for(board, **{board.name: variables or {}})
    return deploy(subject, source=source, **lookup, **{"trial_s": 0.2} | options)["boards"][0]


def look(board):
    return status(**board.options)["boards"][0]


def messages(board):
    path = board.home / "results" / "results.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def decoder_recipe(folder, releases, on_board, **keys):
    """A detector whose decoder runs `on_board` there, and is sound on the host.

    In those lines, `serving` tells the service from the check of the reference inputs.
    """
    folder.mkdir(parents=True)
    (folder / "decode.py").write_text(
        "import os, sys, time\n"
        "calls = 0\n"
        "def decode(outputs, settings):\n"
        "    global calls\n"
        "    calls += 1\n"
        "    rows, serving = [[2, 2, 20, 20, 0.9, 0]], 'NOTIFY_SOCKET' in os.environ\n"
        "    if 'EDGEKIT_NO_SYSTEMD' in os.environ:\n"
        f"        {on_board}\n"
        "    return rows\n"
    )
    output = {"decoder": "decode.py:decode"}
    return write_recipe(folder, task="detect", output=output, source=releases.source, **keys)


def cut_at(monkeypatch, board, stage, wait=lambda: True):
    """The link breaks once, just after the host has sent that request."""
    real, cuts = Link.send, []

    def sending(link, message, payload=b""):
        real(link, message, payload)
        if stage in (message.get("do"), *message) and not cuts:
            cuts.append(stage)
            until(wait)
            board.cut_connections()

    monkeypatch.setattr(Link, "send", sending)
    return cuts
