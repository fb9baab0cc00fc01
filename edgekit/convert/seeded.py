"""Made-up pictures, for checking a conversion where the recipe has no real ones."""

from functools import lru_cache

import cv2
import numpy as np

from edgekit.runtime.images import Image, from_array
from edgekit.runtime.spec import InputSpec

COUNT = 4


def seeded_pictures(spec: InputSpec) -> list[Image]:
    """Always the same: shapes at several scales, from dark to nearly white."""
    return list(_pictures(spec.width, spec.height))


@lru_cache(maxsize=1)
def _pictures(width: int, height: int) -> list[Image]:
    pictures = []
    for seed, (low, high) in enumerate([(0, 255), (0, 128), (0, 255), (215, 255)]):
        random = np.random.default_rng(seed)
        layers = [
            cv2.resize(random.random((cells, cells, 3), np.float32), (width, height))
            for cells in (3, 9, 27 * (seed + 1))
        ]
        blend = np.clip((np.mean(layers, axis=0) - 0.5) * 2 + 0.5, 0, 1)
        pictures.append(from_array(np.rint(low + blend * (high - low)).astype(np.uint8)))
    return pictures
