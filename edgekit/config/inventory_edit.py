"""Records a host in an inventory. The text is edited in place, so comments and order survive."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from edgekit.config.home import cache_folder
from edgekit.config.inventory import Inventory, Variables, is_yaml, parse_inventory
from edgekit.config.text import read_text
from edgekit.config.yamlfile import MAX_BYTES, parse_yaml
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import write_atomic


def record_host(path: Path, name: str, variables: Variables) -> None:
    """Add the host, or set these variables where it already stands."""
    with FileLock(cache_folder("locks") / "inventory.lock"):
        text = read_text(path, MAX_BYTES) if path.exists() else ""
        before = parse_inventory(text, path)
        text += "" if text.endswith("\n") or not text else "\n"
        edit = _edit_yaml if is_yaml(path, text) or not (text or path.suffix) else _edit_ini
        try:
            text = edit(text, name, variables)
            is_right = _differs_only_in(before, parse_inventory(text, path), name, variables)
        except (InputError, yaml.YAMLError):
            is_right = False
        if not is_right:
            raise InputError(
                f"{path} is laid out in a way that edgekit cannot edit without harm. "
                f"Give {name} these variables there yourself: {json.dumps(variables)}"
            )
        if path.exists() and b"\r\n" in path.read_bytes():
            text = text.replace("\n", "\r\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = path.stat().st_mode & 0o777 if path.exists() else 0o644
        write_atomic(path.resolve(), text.encode(), mode)


def _differs_only_in(before: Inventory, after: Inventory, name: str, variables: Variables) -> bool:
    def groups(inventory: Inventory) -> dict[str, Any]:
        return {
            key: (group.hosts.keys() - {name}, group.children, group.variables)
            for key, group in inventory.groups.items()
        }

    expected = before.hosts | {name: before.hosts.get(name, {}) | variables}
    return after.hosts == expected and groups(after) == groups(before)


def _edit_ini(text: str, name: str, variables: Variables) -> str:
    words = {key: f"{key}={shlex.quote(_ini_value(value))}" for key, value in variables.items()}
    lines, in_hosts, first_section, found = text.split("\n"), True, None, None
    for index, line in enumerate(lines):
        if line.lstrip().startswith("["):
            in_hosts = not re.search(r":(vars|children)]", line)
            first_section = index if first_section is None else first_section
        elif in_hosts and line.split()[:1] == [name]:
            found = index
    if found is None:
        at = len(lines) - 1 if first_section is None else first_section
        while at and first_section is not None and lines[at - 1].startswith(("#", ";")):
            at -= 1  # that comment belongs to the section
        lines.insert(at, " ".join([name, *words.values()]))
    else:
        old = re.findall(r"""#.*|(?:[^\s"'#]|"[^"]*"|'[^']*')+""", lines[found])
        comment = [old.pop()] if old[-1].startswith("#") else []
        kept = [words.pop(word.partition("=")[0], word) for word in old]
        lines[found] = " ".join([*kept, *words.values(), *comment])
    return "\n".join(lines)


def _ini_value(value: Any) -> str:
    """Text that looks like a number is read as one, unless it has quotes of its own."""
    return (
        repr(value) if isinstance(value, str) and re.fullmatch(r"\d+\.?\d*", value) else str(value)
    )


def _scalar(value: Any) -> str:
    plain = str(value)
    if re.fullmatch(r"[\w/][\w./-]*", plain):
        readings = yaml.safe_load(plain), parse_yaml(plain, Path()).data
        if readings == (value, value):
            return plain
    return json.dumps(value, ensure_ascii=False)


def _child(node: yaml.Node | None, key: str) -> tuple[yaml.Node, yaml.Node] | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((name, value) for name, value in pairs if name.value == key), None)


def _places(groups: yaml.Node | None, name: str, path: list[str]) -> list[list[str]]:
    """The keys that lead to each mention of a host."""
    found = []
    for key, body in groups.value if isinstance(groups, yaml.MappingNode) else []:
        for section, content in body.value if isinstance(body, yaml.MappingNode) else []:
            if section.value == "hosts" and _child(content, name):
                found.append([*path, key.value, "hosts", name])
            elif section.value == "children":
                found += _places(content, name, [*path, key.value, "children"])
    return found


def _edit_yaml(text: str, name: str, variables: Variables) -> str:
    places = _places(yaml.compose(text, yaml.BaseLoader), name, []) or [["all", "hosts", name]]
    for key, value in variables.items():
        # The last mention wins, so a variable is set in the last one that has it.
        holders = [place for place in places if len(_walk(text, [*place, key])) > len(place) + 1]
        text = _set(text, [*(holders or places[:1])[-1], key], _scalar(value))
    return text


def _walk(text: str, keys: list[str]) -> list[tuple[Any, Any]]:
    """The root, then the key and value nodes along `keys`, as far as they exist."""
    trail: list[tuple[Any, Any]] = [(None, yaml.compose(text, yaml.BaseLoader))]
    for key in keys:
        if not (pair := _child(trail[-1][1], key)):
            break
        trail.append(pair)
    return trail


def _last_leaf(node: yaml.Node) -> yaml.Node:
    """A block's own end lies after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and node.value and not node.flow_style:
        last = node.value[-1]
        is_alias = isinstance(last, tuple) and last[1].start_mark.index < last[0].start_mark.index
        node = last[0 if is_alias else 1] if isinstance(last, tuple) else last
    return node


def _set(text: str, keys: list[str], value: str) -> str:
    trail = _walk(text, keys)
    (key, node), missing = trail[-1], [_scalar(part) for part in keys[len(trail) - 1 :]]
    start, end = (node.start_mark.index, node.end_mark.index) if node else (len(text), len(text))
    if not missing:
        return f"{text[:start]}{' ' * (start == end)}{value}{text[end:]}"
    is_map = isinstance(node, yaml.MappingNode)
    if any(getattr(outer, "flow_style", False) for _, outer in trail):
        entry = ": {".join(missing) + f": {value}" + "}" * (len(missing) - 1)
        if is_map:
            return f"{text[: start + 1]}{entry}{', ' * bool(node.value)}{text[start + 1 :]}"
        return f"{text[:start]} {{{entry}}}{text[end:]}"
    if is_map:
        indent, end = node.value[0][0].start_mark.column, _last_leaf(node).end_mark.index
    else:  # empty, or null
        indent, text, end = (
            key.start_mark.column + 2 if key else 0,
            text[:start] + text[end:],
            start,
        )
    at = text.find("\n", max(0, end - 1)) + 1 if key or is_map else len(text)
    lines = [f"{' ' * (indent + 2 * depth)}{part}:" for depth, part in enumerate(missing)]
    return text[:at] + "\n".join(lines) + f" {value}\n" + text[at:]
