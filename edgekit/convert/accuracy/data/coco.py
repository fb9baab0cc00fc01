"""Box labels in COCO JSON."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.config.text import read_text
from edgekit.convert.accuracy.data.samples import MAX_TEXT_BYTES, Boxes, Classes, Sample
from edgekit.convert.accuracy.data.table import Finder
from edgekit.runtime.errors import InputError

log = logging.getLogger(__name__)


def _key(image_id: Any) -> str:
    """An id may be 7 in one place, and "7" or 7.0 in another."""
    return str(image_id).strip().removesuffix(".0")


def _coco(path: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """The document, and the picture for each of its image ids."""
    try:
        document = json.loads(read_text(path, MAX_TEXT_BYTES))
        names = {_key(image["id"]): str(image["file_name"]) for image in document["images"]}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not COCO JSON ({error!r}). It needs images, annotations and categories."
        ) from error
    in_own_folder = path.parent.name.lower() == "annotations"
    root = path.parent.parent if in_own_folder else path.parent
    find = Finder(root / "images", root / path.stem.rpartition("_")[2], root)
    pictures = {key: found for key, name in names.items() if (found := find(name))}
    missing = [name for key, name in names.items() if key not in pictures]
    if not pictures:
        raise InputError(
            f"{path}: none of its pictures is under {root}. Put them in {root}/images."
        )
    if missing:
        log.warning(
            "%s: %d of its pictures, such as %s, are missing and are skipped.",
            *(path, len(missing), missing[0]),
        )
    return document, pictures


def coco_pictures(path: Path) -> list[Path]:
    return list(_coco(path)[1].values())


def coco_files(folder: Path) -> list[Path]:
    files = sorted([*folder.glob("[!.]*.json"), *folder.glob("annotations/[!.]*.json")])
    return [file for file in files if '"annotations"' in read_text(file, MAX_TEXT_BYTES)]


def _class_ids(path: Path, document: dict[str, Any], classes: Classes) -> dict[int, int]:
    """Without names to match, the categories in the order of their ids are the model's classes."""
    used = {int(entry["category_id"]) for entry in document["annotations"]}
    categories = sorted(document["categories"], key=lambda category: int(category["id"]))
    names = {int(each["id"]): str(each.get("name", each["id"])) for each in categories}
    # Some tools put a heading first, which no box has and all other categories lie under.
    parents = {each.get("supercategory") for each in categories[1:]}
    if names and min(names) not in used and parents == {names[min(names)]}:
        del names[min(names)]
    if classes.labels and all(classes.named(names[key]) for key in used):
        names = {key: name for key, name in names.items() if key in used}
    in_order = list(range(classes.first, classes.first + len(names)))
    if not classes.labels and list(names) != in_order:
        log.warning(
            "%s: the model has no labels, so these %d categories are taken as its classes, in the "
            "order of their ids. Give output.labels to match them by name.",
            *(path, len(names)),
        )
    return dict(zip(names, classes.ids_for(list(names.values()), path) or in_order, strict=True))


def read_coco(path: Path, classes: Classes) -> list[Sample]:
    document, pictures = _coco(path)
    rows = defaultdict(list)
    try:
        to_model = _class_ids(path, document, classes)
        for entry in document["annotations"]:
            x, y, width, height = map(float, entry["bbox"])
            if not (np.isfinite([x, y, width, height]).all() and min(width, height) >= 0):
                raise ValueError(f"bbox {entry['bbox']}")
            kind, crowd = to_model[int(entry["category_id"])], int(entry.get("iscrowd") or 0)
            rows[_key(entry["image_id"])].append([x, y, x + width, y + height, kind, crowd])
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path} has a faulty annotation or category ({error!r}). Each annotation needs "
            "image_id, a bbox of four numbers, and a category_id that `categories` lists."
        ) from error
    return [
        Sample(picture, Boxes(np.reshape(rows[key], (-1, 6)), relative=False))
        for key, picture in pictures.items()
    ]
