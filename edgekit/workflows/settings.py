"""A release's settings: the recipe's, then the inventory's for that board, then the call's."""

import logging
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from edgekit.config.lock import Plan
from edgekit.config.recipe import Budget, Recipe
from edgekit.config.schema import S, validate
from edgekit.config.streams import read_metrics, read_sinks, read_sources
from edgekit.config.yamlfile import Document
from edgekit.fleet.board import Board, is_for_ansible, variable
from edgekit.fleet.release import PACKAGES, TRAVELS
from edgekit.fleet.survey import Survey
from edgekit.runtime.errors import InputError
from edgekit.runtime.redact import redact

Settings = dict[str, Any]

log = logging.getLogger(__name__)


def _section(board: Board, name: str, model: type[S]) -> dict[str, Any]:
    value = variable(board, name)
    where = Path(f"{board.inventory}, {name} of {board.name}")
    return validate(model, Document(where, value)).model_dump(exclude_none=True) if value else {}


def _metrics(board: Board) -> dict[str, Any] | None:
    """Where only Ansible can read them, the agent takes them from the file that Ansible writes."""
    names = {key: f"edgekit_metrics_{key}" for key in ("address", "token")}
    values = {key: board.variables.get(name) for key, name in names.items()}
    return values if values["address"] and not is_for_ansible(values) else None


def release_settings(
    recipe: Recipe | None, board: Board, source: str | dict[str, str] | None = None
) -> Settings:
    """Checked, and with each ``${NAME}`` filled in. `sources` is empty if nothing names one."""
    beside_recipe = recipe.path.parent if recipe else Path.cwd()
    beside_inventory = board.inventory.parent if board.inventory else Path.cwd()
    choices = [
        (source, Path.cwd()),
        (variable(board, "edgekit_source"), beside_inventory),
        (recipe.source if recipe else None, beside_recipe),
    ]
    named, folder = next((pair for pair in choices if pair[0] not in (None, "")), (None, Path()))
    named = named if isinstance(named, dict | None) else {"camera": named}
    sources = read_sources({key: str(spec) for key, spec in named.items()}, folder) if named else {}

    listed, folder = variable(board, "edgekit_sinks"), beside_inventory
    if listed is None:
        listed, folder = recipe.sinks if recipe else [], beside_recipe
    listed = [listed] if isinstance(listed, dict) else listed
    if not isinstance(listed, list) or not all(isinstance(entry, dict) for entry in listed):
        raise InputError(f"{board.inventory}: write edgekit_sinks as a recipe's `sinks`, a list.")
    sinks, metrics = (
        read_sinks(listed, folder),
        _metrics(board) or (recipe.metrics if recipe else None),
    )

    travels = [(["sources", name], source.host_path) for name, source in sources.items()]
    for index, sink in enumerate(sinks):
        travels += [(["sinks", index, key], path) for key, path in sink.files.items()]  # type: ignore[list-item]
    names = re.findall(r"\$\{(\w+)\}", str([named, listed, metrics]))
    secrets = {os.environ.get(name, "") for name in names}
    budget = recipe.budget.model_dump(exclude_none=True) if recipe else {}
    return {
        "board": board.name,
        "sources": {name: source.spec for name, source in sources.items()},
        "sinks": [sink.settings for sink in sinks],
        "budget": budget | _section(board, "edgekit_budget", Budget),
        "plan": _section(board, "edgekit_plan", Plan) or None,
        "metrics": read_metrics(metrics),
        "secrets": sorted(secrets | {quote(secret, safe="") for secret in secrets}),
        TRAVELS: [{"at": at, "path": str(path)} for at, path in travels if path],
        PACKAGES: sorted({package for sink in sinks for package in sink.packages}),
    }


def complete_settings(
    settings: Settings, found: Survey, live: dict[str, Any], carried: tuple[str, ...] = ("sources",)
) -> Settings:
    """Fill in from the board: those of `carried` that are empty from its `live` release, and
    failing that, its first camera."""
    name, old = found.board.name, live.get("settings", {})
    settings = settings | {"csi": found.profile.csi}
    if kept := [key for key in carried if not settings.get(key) and old.get(key)]:
        log.info("%s: keeping the %s of its present release", name, " and ".join(kept))
        settings |= {key: old[key] for key in kept}
        settings["secrets"] = sorted({*settings.get("secrets", []), *old.get("secrets", [])})
        if "sinks" in kept:
            settings[PACKAGES] = old.get(PACKAGES, [])
    if not settings.get("sources") and found.facts["cameras"]:
        camera = found.facts["cameras"][0]
        spec = "csi:0" if camera["csi"] and found.profile.csi else camera["path"]
        log.info("%s: no source is given, so it reads %s (%s)", name, spec, redact(camera["name"]))
        settings["sources"] = {"camera": spec}
    return settings
