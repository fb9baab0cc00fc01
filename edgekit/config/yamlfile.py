"""Reads YAML into plain values and remembers the line of each.

Scalars follow YAML 1.2, so ``no`` and ``007`` stay text and ``1e-3`` is a number.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from edgekit.config.text import read_text
from edgekit.runtime.errors import InputError

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # counted after aliases are expanded

Key = tuple[str | int, ...]
_INT = re.compile(r"[-+]?(0|[1-9]\d{0,17})")
_FLOAT = re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)")
# Text copied from a web page has no-break spaces, which YAML does not count as spaces.
_PASTED_SPACES = re.compile(r"^[ \xa0]+|(?<=[:,-])\xa0+", re.MULTILINE)
_FIXES = {r"'\t'": "Indent with spaces, not tabs.", "'`'": "Remove the ``` lines around it."}
_USUAL_FIX = "Check the indentation, and put quotes around a value that holds ': '."
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)

    def where(self, key: Key) -> str:
        """``file, line N`` of a value, or of the nearest one around it."""
        while key and key not in self.lines:
            key = key[:-1]
        return f"{self.path}, line {self.lines[key]}" if key else str(self.path)


def read_yaml(path: Path, text_keys: Collection[str] = ()) -> Document:
    """Under any of `text_keys`, values are kept exactly as they were typed; with `*`, all are."""
    return parse_yaml(read_text(path, MAX_BYTES), path, text_keys)


def parse_yaml(text: str, path: Path, text_keys: Collection[str] = ()) -> Document:
    document = Document(path)
    text = _PASTED_SPACES.sub(lambda match: " " * len(match[0]), text)
    try:
        _check_depth(text, path)
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        fix = next((fix for sign, fix in _FIXES.items() if sign in problem), _USUAL_FIX)
        raise InputError(f"{path}{line}: this is not valid YAML ({problem}). {fix}") from error
    if root is not None:
        document.data = _Builder(document, text_keys).value(root, ())
    return document


def _check_depth(text: str, path: Path) -> None:
    # The parser is a loop, but the composer recurses.
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{path} is nested over {MAX_DEPTH} levels deep. Flatten it.")


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INT.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


@dataclass
class _Builder:
    document: Document
    text_keys: Collection[str]
    count: int = 0

    def value(self, node: yaml.Node, key: Key) -> Any:
        self.count += 1
        if self.count > MAX_VALUES or len(key) > MAX_DEPTH:
            raise InputError(
                f"{self.document.path} expands to over {MAX_VALUES:,} values or {MAX_DEPTH} "
                "levels. Remove the aliases that repeat each other."
            )
        self.document.lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, key)
        assert isinstance(node, yaml.ScalarNode)
        as_text = node.style or (node.value and any(part in self.text_keys for part in ("*", *key)))
        return node.value if as_text else _scalar(node.value)

    def mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            name, line = name_node.value, name_node.start_mark.line + 1
            where = f"{self.document.path}, line {line}"
            if not isinstance(name, str):
                raise InputError(f"{where}: a key must be plain text. Put quotes around it.")
            if name in own:
                first = self.document.lines[(*key, name)]
                raise InputError(f"{where}: {name} is already set on line {first}. Remove one.")
            self.document.lines[(*key, name)] = line
            value = self.value(value_node, (*key, name))
            if name != "<<":
                own[name] = value
                continue
            for part in value if isinstance(value, list) else [value]:
                if not isinstance(part, dict):
                    raise InputError(f"{where}: << merges maps only. Point it at one.")
                merged = part | merged
        return merged | own
