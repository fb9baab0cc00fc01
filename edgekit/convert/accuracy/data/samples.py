"""A picture with what is truly in it, and the way from a set's class names to the model's ids."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgekit.runtime.errors import InputError
from edgekit.runtime.model import Picture

MAX_TEXT_BYTES = 1 << 30
PICTURE_FOLDERS = ("images", "jpegimages")  # their labels or masks lie in a folder beside them

log = logging.getLogger(__name__)


class Boxes(NamedTuple):
    rows: np.ndarray  # N x 6: x1, y1, x2, y2, id, and 1 for a crowd
    relative: bool  # the corners are from 0 to 1, not in pixels


class Sample(NamedTuple):
    picture: Picture
    # The right class ids (several where labels share a name), the boxes, or a mask's file.
    truth: frozenset[int] | Boxes | Path | None = None


def plain(name: str) -> str:
    """A name without what differs between a folder, a spreadsheet and a label list."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


@dataclass(frozen=True)
class Classes:
    """What the model can answer."""

    labels: Sequence[str]
    count: int | None  # where its output tells
    first: int = 0  # the id of the first real class: 1 behind a background

    @cached_property
    def _ids(self) -> tuple[dict[str, set[int]], ...]:
        exact, whole, parts = defaultdict(set), defaultdict(set), defaultdict(set)
        is_lone = (len(self.labels), self.count) == (1, 2)  # a lone score is that of class 1
        for index, label in enumerate(self.labels, int(is_lone)):
            exact[label].add(index)
            whole[plain(label)].add(index)
            for synonym in label.split(","):
                parts[plain(synonym)].add(index)
        return exact, parts | whole

    def named(self, name: str) -> frozenset[int]:
        """The exact spelling comes first, since `A` and `a` can be two classes."""
        exact, loose = self._ids
        return frozenset(exact.get(name) or loose.get(plain(name), set()))

    def ids_for(self, names: list[str], where: Path) -> list[int] | None:
        """The model's id for each of a set's classes, if names can tell."""
        found = [self.named(name) for name in names]
        if all(found):
            return [min(ids) for ids in found]
        if not self.labels:
            return None
        unknown = next(name for name, ids in zip(names, found, strict=True) if not ids)
        in_order = all(index + self.first in ids for index, ids in enumerate(found) if ids)
        fault = f"{where}: the model has no class {unknown}"
        if not in_order or len(names) + self.first != len(self.labels):
            raise InputError(f"{fault}. Spell the classes as output.labels does.")
        log.warning("%s, so classes are matched by order.", fault)
        return None

    def numbered(self, text: str) -> frozenset[int]:
        """A spreadsheet may have turned 2 into 2.0 or 2,00, and NumPy into 2.0e+00."""
        match = re.fullmatch(r"\+?\d{1,9}([.,]0{0,2}|(\.\d+)?[eE]\+?0?\d)?", text.strip())
        number = float(match[0].replace(",", ".")) if match else -1.0
        fits = number.is_integer() and 0 <= number < (self.count or np.inf)
        return frozenset([int(number)] if fits else [])

    def hint(self) -> str:
        ids = f"an id from 0 to {self.count - 1}" if self.count else "a class id"
        if not self.labels:
            return f"Use {ids}, or give the recipe output.labels."
        more = ", ..." if len(self.labels) > 5 else ""
        return f"Use {ids}, or one of its labels ({', '.join(self.labels[:5])}{more})."
