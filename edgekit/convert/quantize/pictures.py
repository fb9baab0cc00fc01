"""The pictures that quantization works on."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from edgekit.runtime.geometry import place
from edgekit.runtime.images import Image, from_array, read_image
from edgekit.runtime.spec import InputSpec


def shrunk(path: Path, spec: InputSpec) -> Image:
    """A picture that is small enough to keep in memory, and no smaller than the model needs."""
    pixels = read_image(path, spec).pixels
    zoom = max(place(pixels.shape[1], pixels.shape[0], spec).zoom)
    return from_array(pixels if zoom > 0.5 else cv2.resize(pixels, None, fx=zoom, fy=zoom))


def mosaics(pictures: Sequence[Path], spec: InputSpec, count: int) -> Iterator[Image]:
    """At the input's size, of 2 x 2 and 3 x 3 tiles in turn.

    A detector's finest head sleeps through close-ups. Ranges from those alone would clip it, and a
    search on those alone would not notice.
    """
    supply = cycle(pictures)
    for index in range(count):
        side = 2 + index % 2
        size = -(-spec.width // side), -(-spec.height // side)
        tiles = [
            cv2.resize(read_image(next(supply), spec).pixels, size, interpolation=cv2.INTER_AREA)
            for _ in range(side * side)
        ]
        yield from_array(np.vstack([np.hstack(tiles[row::side]) for row in range(side)]))
