import cv2
import numpy as np
import pytest

from edgekit.workflows.build import build
from tests.support.models import COLORS, write_color_pictures, write_recipe


@pytest.fixture(scope="session")
def colors(tmp_path_factory):
    return write_color_pictures(tmp_path_factory.mktemp("colors") / "pictures")


@pytest.fixture
def make(tmp_path, colors):
    """Build a raw model, or else the colour classifier, for one of `JETSONS`."""

    def make(jetson, model=None, precision="fp32", options=None, **keys):
        if model is None:
            keys = {"calibration": str(colors), "output": {"labels": list(COLORS)}} | keys
        keys = {"task": "classify" if model is None else "raw"} | keys
        recipe = write_recipe(tmp_path, model, options={"tensorrt": options or {}}, **keys)
        return build(recipe, profile=jetson.profile(), target="tensorrt", precision=precision)

    return make


@pytest.fixture
def picture(tmp_path):
    """Write 16 x 16 pixels of a grey level, or of noise. Returns the path and the RGB tensor."""

    def picture(level=None):
        noise = np.random.default_rng(0).integers(256, size=(16, 16, 3))
        pixels = (noise if level is None else np.full_like(noise, level)).astype(np.uint8)
        cv2.imwrite(str(path := tmp_path / f"{level}.png"), pixels)
        return path, (pixels[None, :, :, ::-1].transpose(0, 3, 1, 2) / 255).astype(np.float32)

    return picture
