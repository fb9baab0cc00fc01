"""YOLO labels: a text file of boxes for each picture, and the YAML file that describes the set."""

import contextlib
import logging
import re
from pathlib import Path, PurePosixPath

import numpy as np

from edgekit.config import yamlfile
from edgekit.config.labels import read_labels
from edgekit.config.text import read_text
from edgekit.convert.accuracy.data.samples import (
    MAX_TEXT_BYTES,
    PICTURE_FOLDERS,
    Boxes,
    Classes,
    Sample,
)
from edgekit.convert.accuracy.data.table import table_pictures
from edgekit.runtime.errors import InputError
from edgekit.runtime.images import list_images

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt", "obj.names")
_SPLITS = ("train", "val", "valid", "validation", "test")

log = logging.getLogger(__name__)


def yolo_file(picture: Path) -> Path | None:
    """Under `labels` in place of the last `images`, or else beside the picture."""
    parts = picture.with_suffix(".txt").parts
    places = [
        Path(*parts[:index], name, *parts[index + 1 :])
        for index in reversed(range(len(parts) - 1))
        if parts[index].lower() in PICTURE_FOLDERS
        for name in ("labels", "Labels")
    ]
    places += [Path(*parts), picture.parent / "labels" / parts[-1]]
    return next((path for path in places if path.is_file()), None)


def description(folder: Path) -> Path | None:
    """The `data.yaml` in a folder, or else its only YAML file that has `names`."""
    found = []
    for file in folder.glob("[!.]*.y*ml"):
        with contextlib.suppress(InputError):
            if re.search(r"^names *:", read_text(file, yamlfile.MAX_BYTES), re.MULTILINE):
                found.append(file)
    found = [file for file in found if file.stem == "data"] or found
    return found[0] if len(found) == 1 else None


def described_pictures(path: Path, split: str) -> list[Path]:
    """Those of `train` or `val`. The file's paths are often from the machine that trained."""
    data = yamlfile.read_yaml(path, text_keys=("path", split)).data
    if not isinstance(data, dict) or not data.get(split):
        raise InputError(f"{path} has no `{split}`. Add it, or name the folder of pictures.")
    pictures: list[Path] = []
    for entry in data[split] if isinstance(data[split], list) else [data[split]]:
        parts = PurePosixPath(str(entry).replace("\\", "/")).parts
        places = [path.parent.joinpath(str(data.get("path") or ""), *parts)]
        places += [path.parent.joinpath(*parts[cut:]) for cut in range(max(len(parts) - 1, 1))]
        place = next((place for place in places if place.exists()), places[0])
        found = table_pictures(place) if place.is_file() else list(map(Path, list_images(place)))
        if not found:
            raise InputError(f"{path}: there are no pictures in {entry}. Correct `{split}`.")
        pictures += found
    return pictures


def name_list(path: Path, label_files: list[Path | None]) -> Path | None:
    """The file that names the classes of the set at `path`."""
    if path.suffix.lower() in YAML_SUFFIXES:
        return path
    folder = path if path.is_dir() else path.parent
    roots = [folder]
    roots += [p.parent for p in (folder, folder.parent) if p.name.lower() in PICTURE_FOLDERS]
    above = [roots[-1].parent] if roots[-1].name.lower() in _SPLITS else []
    paths = [description(root) for root in roots]
    paths += [root / name for root in roots for name in _NAME_LISTS]
    paths += [folder / "classes.txt" for folder in {f.parent: 0 for f in label_files if f}]
    paths += map(description, above)
    return next((path for path in paths if path and path.is_file()), None)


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


def read_yolo(path: Path, pictures: list[Path], classes: Classes) -> list[Sample] | None:
    """None if no picture has a label file. Otherwise one without is a picture of nothing."""
    files = [yolo_file(picture) for picture in pictures]
    if not any(files):
        return None
    if missing := files.count(None):
        log.warning("%s: %d pictures have no label file and count as empty.", path, missing)
    names = name_list(path, files)
    ids = classes.ids_for(read_labels(names), names) if names else None
    rows = (_yolo_rows(file, ids, classes) if file else [] for file in files)
    boxes = (Boxes(np.reshape(each, (-1, 6)), relative=True) for each in rows)
    return list(map(Sample, pictures, boxes))
