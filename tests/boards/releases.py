"""A tiny release, and its results as the board's own disk has them."""

import json

from tests.boards.images import USER
from tests.boards.machines import wait_until
from tests.support.models import COLORS, color_classifier, write_recipe

HOME = f"/home/{USER}/.edgekit"


def recipe(folder, seed, source):
    keys = {"output": {"labels": list(COLORS)}, "sinks": [{"jsonl": "out.jsonl"}]}
    model = color_classifier(seed=seed)
    return write_recipe(folder / f"recipe{seed}", model, source=str(source), **keys)


def next_result(machine, seconds=120):
    """A result that is written after this call. It needs no help from edgekit on the host."""

    def newest():
        line = machine.attempt(f"tail -n 2 {HOME}/results/out.jsonl | head -n 1").stdout
        return line if line.startswith("{") and line.endswith("}\n") else None

    before = newest()
    return json.loads(wait_until(lambda: (now := newest()) != before and now, "a result", seconds))
