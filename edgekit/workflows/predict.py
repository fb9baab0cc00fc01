"""`predict`: run a bundle on pictures, on this machine."""

import logging
from collections import Counter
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
    bundle: str | Path,
    images: str | Path | Iterable[str | Path],
    *,
    draw: str | Path | None = None,
) -> list[dict[str, Any]]:
    """One entry for each image, or for each image in a folder.

    Pictures with their answers go into the folder `draw`. So do masks, which otherwise go into the
    cache.
    """
    named = [str(images)] if isinstance(images, str | Path) else [str(image) for image in images]
    paths = [path for name in named for path in _expand(name)]
    demanded, drawings = set(named), _Drawings(Path(draw), paths) if draw else None
    entries = []
    with edgekit.load(bundle) as model:
        for path in track(paths, "predicting"):
            try:
                image = model.read(path)
            except InputError as error:
                if path in demanded:
                    raise
                log.warning("Skipped: %s", error)
                continue
            fields = model(image)
            entry: dict[str, Any] = {"image": path}
            if drawings:
                drawn = drawings.free_name(path, ".jpg")
                picture = draw_answer(read_image(path).pixels, fields)
                drawn.write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
                entry["drawn"] = str(drawn)
            if "mask" in fields:
                if drawings:
                    mask = drawings.free_name(path, ".mask.png")
                else:
                    mask = (
                        cache_folder("masks") / f"{bundle_id(bundle)}-{sha256_file(path)[:16]}.png"
                    )
                mask.write_bytes(encode_png(fields["mask"]))
                entries.append(entry | {"mask": str(mask)})
            else:
                entries.append(entry | json_fields(fields))
    if paths and not entries:
        raise InputError(f"No image in {', '.join(named)} can be read. Replace them.")
    return entries


def _expand(name: str) -> list[str]:
    if not Path(name).is_dir():
        return [name]
    if found := list_images(name):
        return found
    raise InputError(f"{name} holds no images. Give a folder of JPEG, PNG or WebP files.")


class _Drawings:
    """Names in the `draw` folder. Those of an earlier run are used again, unless the folder also
    holds some of the `images`: there, any file may be a user's photo."""

    def __init__(self, folder: Path, images: list[str]) -> None:
        self._folder = folder.resolve()
        homes = {Path(path).resolve().parent for path in images}
        homes |= {home.resolve() for home in {Path(path).parent for path in images}}  # of links
        present = self._folder.glob("*") if self._folder in homes else ()
        self._taken = {path.name.lower() for path in present}
        self._counts: Counter[str] = Counter()

    def free_name(self, image: str, suffix: str) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        stem = Path(image).stem
        name = first = stem + suffix
        while name.lower() in self._taken:  # some file systems ignore case
            self._counts[first] += 1
            name = f"{stem}-{self._counts[first] + 1}{suffix}"
        self._taken.add(name.lower())
        return self._folder / name
