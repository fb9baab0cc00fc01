"""A board as the user named it. Nothing here touches the network."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgekit.config.inventory import VAULT
from edgekit.runtime.errors import EdgekitError, InputError

LOCAL = "local"
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*}}")


class OfflineError(EdgekitError):
    """The board cannot be reached, or the connection broke. Trying again may help."""


class BoardLacksError(EdgekitError):
    """This board cannot run that target. Another board of the same rollout may."""


@dataclass(frozen=True)
class Board:
    name: str
    variables: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)  # Ansible's
    inventory: Path | None = None
    ssh_config: Path | None = None

    @property
    def local(self) -> bool:
        return self.variables.get("ansible_connection") == "local"


def is_for_ansible(value: Any) -> bool:
    """A template or an encrypted value, which only Ansible can read."""
    return "{{" in str(value) or VAULT in str(value)


def variable(board: Board, *names: str) -> Any:
    """The first of these that the inventory sets. ``{{ other_variable }}`` is filled in."""
    name = next((name for name in names if board.variables.get(name) is not None), None)
    if name is None:
        return None
    known = board.variables | {"inventory_hostname": board.name}
    if board.inventory:
        known["inventory_dir"] = str(board.inventory.parent)

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [filled(inner) for inner in value]
        if not isinstance(value, str):
            return value
        if whole := _REFERENCE.fullmatch(value):  # it can stand for a list or a map
            return known.get(whole[1], value)
        return _REFERENCE.sub(lambda found: str(known.get(found[1], found[0])), value)

    value = filled(filled(board.variables[name]))
    if is_for_ansible(value):
        raise InputError(
            f"{board.inventory}: {name} of {board.name} is a template or is encrypted, and only "
            "Ansible reads those. Write the value out. In a source or a sink, ${NAME} takes a "
            "password from the environment."
        )
    return value


def parse_address(text: str) -> dict[str, Any] | None:
    """``[user@]host[:port]`` as Ansible's variables. An IPv6 address with a port has brackets."""
    found = re.fullmatch(
        r"(?:(\w[\w.@$-]*)@)?(?:(\w[\w.-]*)|\[([\w:.%]+)]|([\da-fA-F]*:[\da-fA-F]*:[\w:.%]*))"
        r"(?::(\d{1,5}))?",
        text.removeprefix("ssh://"),
    )
    if not found or (found[5] and not 0 < int(found[5]) < 65536):
        return None
    variables = {
        "ansible_host": found[2] or found[3] or found[4],
        "ansible_user": found[1],
        "ansible_port": found[5] and int(found[5]),
    }
    return {key: value for key, value in variables.items() if value}
