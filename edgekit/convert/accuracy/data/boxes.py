"""Box labels: YOLO text files and COCO JSON."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from edgekit.config.labels import read_labels
from edgekit.config.text import read_text
from edgekit.convert.accuracy.data.samples import MAX_TEXT_BYTES, Boxes, Classes, Sample
from edgekit.convert.accuracy.data.table import Finder
from edgekit.runtime.errors import InputError

_NAME_LISTS = ("classes.txt", "labels.txt", "obj.names", "data.yaml", "labels/classes.txt")

log = logging.getLogger(__name__)


def _model_ids(names: list[str], classes: Classes, where: Path) -> list[int] | None:
    """The model's id for each of a set's classes, if names can tell."""
    found = [classes.named(name) for name in names]
    if all(found):
        return [min(ids) for ids in found]
    if not classes.labels:
        return None
    unknown = next(name for name, ids in zip(names, found, strict=True) if not ids)
    in_order = all(index + classes.first in ids for index, ids in enumerate(found) if ids)
    if not in_order or len(names) + classes.first != len(classes.labels):
        raise InputError(
            f"{where}: the model has no class {unknown}. Spell the classes as output.labels does."
        )
    log.warning("%s: the model has no class %s, so classes are matched by order.", where, unknown)
    return None


def yolo_file(picture: Path) -> Path | None:
    """Under `labels` in place of the last `images`, or else beside the picture."""
    parts = picture.with_suffix(".txt").parts
    places = [
        Path(*parts[:index], "labels", *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() == "images"
    ]
    return next((path for path in (*places, Path(*parts)) if path.is_file()), None)


def name_list(folder: Path) -> Path | None:
    roots = [folder, *(p.parent for p in (folder, folder.parent) if p.name.lower() == "images")]
    paths = (root / name for root in roots for name in _NAME_LISTS)
    return next((path for path in paths if path.is_file()), None)


def _yolo_rows(path: Path, ids: list[int] | None, classes: Classes) -> list[list[float]]:
    rows = []
    count = len(ids) if ids else len(classes.labels) - classes.first if classes.labels else np.inf
    for number, line in enumerate(read_text(path, MAX_TEXT_BYTES).split("\n"), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        try:
            kind, *values = (float(word.replace(",", ".")) for word in words)
        except ValueError:
            kind, values = -1, []
        outline = len(values) >= 6 and len(values) % 2 == 0
        in_picture = all(-0.1 <= value <= 1.1 for value in values)
        if not (kind >= 0 and kind.is_integer() and in_picture and (len(values) == 4 or outline)):
            raise InputError(
                f"{path}, line {number} is not a YOLO label. Write `class x y width height`, "
                "with the centre and the size from 0 to 1."
            )
        if kind >= count:
            raise InputError(
                f"{path}, line {number}: there is no class {kind:.0f}. Ids are 0 to {count - 1}."
            )
        points = np.reshape(values, (-1, 2))
        if not outline:
            points = points[0] + points[1] * [[-0.5], [0.5]]
        index = ids[int(kind)] if ids else kind + classes.first
        rows.append([*points.min(axis=0), *points.max(axis=0), index, 0])
    return rows


def read_yolo(folder: Path, pictures: list[Path], classes: Classes) -> list[Sample] | None:
    """None if no picture has a label file. Otherwise one without is a picture of nothing."""
    files = [yolo_file(picture) for picture in pictures]
    if not any(files):
        return None
    if missing := files.count(None):
        log.warning("%s: %d pictures have no label file and count as empty.", folder, missing)
    names = name_list(folder)
    ids = _model_ids(read_labels(names), classes, names) if names else None
    rows = (_yolo_rows(file, ids, classes) if file else [] for file in files)
    boxes = (Boxes(np.reshape(each, (-1, 6)), relative=True) for each in rows)
    return list(map(Sample, pictures, boxes))


def _coco(path: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """The document, and the picture for each of its image ids."""
    try:
        document = json.loads(read_text(path, MAX_TEXT_BYTES))
        names = {str(image["id"]): str(image["file_name"]) for image in document["images"]}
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


def read_coco(path: Path, classes: Classes) -> list[Sample]:
    """Without names to match, the categories in the order of their ids are the model's classes."""
    document, pictures = _coco(path)
    rows = defaultdict(list)
    try:
        used = {int(entry["category_id"]) for entry in document["annotations"]}
        names = {
            int(category["id"]): str(category.get("name", category["id"]))
            for category in sorted(document["categories"], key=lambda category: int(category["id"]))
        }
        # Some tools add a heading category that no box has.
        if classes.labels and all(classes.named(names[key]) for key in used):
            names = {key: name for key, name in names.items() if key in used}
        ids = _model_ids(list(names.values()), classes, path)
        to_model = dict(zip(names, ids or range(classes.first, 1 << 30), strict=False))
        for entry in document["annotations"]:
            x, y, width, height = map(float, entry["bbox"])
            if not (np.isfinite([x, y, width, height]).all() and min(width, height) >= 0):
                raise ValueError(f"bbox {entry['bbox']}")
            kind, crowd = to_model[int(entry["category_id"])], int(entry.get("iscrowd") or 0)
            rows[str(entry["image_id"])].append([x, y, x + width, y + height, kind, crowd])
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path} has a faulty annotation or category ({error!r}). Each annotation needs "
            "image_id, a bbox of four numbers, and a category_id that `categories` lists."
        ) from error
    return [
        Sample(picture, Boxes(np.reshape(rows[key], (-1, 6)), relative=False))
        for key, picture in pictures.items()
    ]
