import shutil
from pathlib import Path

import cv2
import pytest

from edgekit.runtime.errors import InputError
from edgekit.workflows.predict import predict
from tests.support import ROOT
from tests.support.models import color_picture, write_color_pictures

BUNDLE = ROOT / "tests/formats/v1/bundle"


@pytest.mark.parametrize("kind", [str, Path])
def test_one_path_needs_no_list(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("b.png", color_picture("green"))
    (entry,) = predict(BUNDLE, kind("b.png"))
    assert (entry["image"], entry["classes"][0]["label"]) == ("b.png", "green")


def test_drawings_of_equal_names_stay_apart_and_are_replaced_by_the_next_run(tmp_path):
    photos = write_color_pictures(tmp_path / "photos", each=1)
    for _ in range(2):
        entries = predict(BUNDLE, [photos], draw=tmp_path / "out")
        assert [Path(entry["drawn"]).name for entry in entries] == ["0.jpg", "0-2.jpg", "0-3.jpg"]


def test_drawing_beside_the_photos_overwrites_none(tmp_path):
    cv2.imwrite(tmp_path / "a.jpg", color_picture("red"))
    other = shutil.copy(tmp_path / "a.jpg", tmp_path / "a-2.jpg")
    (entry,) = predict(BUNDLE, [tmp_path / "a.jpg"], draw=tmp_path)
    assert other.read_bytes() == (tmp_path / "a.jpg").read_bytes()
    assert entry["drawn"] == str(tmp_path / "a-3.jpg")


def test_a_corrupt_photo_is_skipped_only_among_good_ones_in_a_folder(tmp_path):
    (tmp_path / "bad.jpg").write_text("<html>")
    with pytest.raises(InputError, match="No image in"):
        predict(BUNDLE, [tmp_path])
    cv2.imwrite(tmp_path / "good.jpg", color_picture("red"))
    assert [entry["image"] for entry in predict(BUNDLE, [tmp_path])] == [str(tmp_path / "good.jpg")]
    with pytest.raises(InputError, match=r"bad\.jpg is not an image"):
        predict(BUNDLE, [tmp_path / "bad.jpg"])
