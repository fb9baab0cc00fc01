"""`predict`: run a bundle on pictures, on this machine."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2

import edgekit
from edgekit.config.home import cache_folder
from edgekit.runtime.answers import encode_png, json_fields
from edgekit.runtime.draw import draw_answer
from edgekit.runtime.errors import InputError
from edgekit.runtime.files import sha256_file
from edgekit.runtime.images import list_images, read_image
from edgekit.runtime.manifest import bundle_id
from edgekit.runtime.progress import track

log = logging.getLogger(__name__)


def predict(
    bundle: str | Path, images: Iterable[str | Path], *, draw: str | Path | None = None
) -> list[dict[str, Any]]:
    """One entry for each image, or for each image in a folder.

    Pictures with their answers go into the folder `draw`. So do masks, which otherwise go into the
    cache.
    """
    named = [str(image) for image in images]
    paths = [path for name in named for path in _expand(name)]
    taken = {Path(path).resolve() for path in paths}
    entries = []
    with edgekit.load(bundle) as model:
        for path in track(paths, "predicting"):
            try:
                fields = model(path)
            except InputError as error:
                if path in named or not str(error).startswith(path):
                    raise
                log.warning("Skipped: %s", error)
                continue
            entry: dict[str, Any] = {"image": path}
            if draw:
                drawn = _free_name(Path(draw), Path(path).stem, ".jpg", taken)
                picture = draw_answer(read_image(path).pixels, fields)
                drawn.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
                entry["drawn"] = str(drawn)
            if "mask" in fields:
                if draw:
                    mask = _free_name(Path(draw), Path(path).stem, ".mask.png", taken)
                else:
                    mask = (
                        cache_folder("masks") / f"{bundle_id(bundle)}-{sha256_file(path)[:16]}.png"
                    )
                mask.write_bytes(encode_png(fields["mask"]))
                entries.append(entry | {"mask": str(mask)})
            else:
                entries.append(entry | json_fields(fields))
    return entries


def _expand(name: str) -> list[str]:
    if not Path(name).is_dir():
        return [name]
    if found := list_images(name):
        return found
    raise InputError(f"{name} holds no images. Give a folder of JPEG, PNG or WebP files.")


def _free_name(folder: Path, stem: str, suffix: str, taken: set[Path]) -> Path:
    """A path that is neither one of the inputs nor written earlier in this run."""
    folder.mkdir(parents=True, exist_ok=True)
    path, number = (folder / f"{stem}{suffix}").resolve(), 1
    while path in taken:
        number += 1
        path = (folder / f"{stem}-{number}{suffix}").resolve()
    taken.add(path)
    return path
