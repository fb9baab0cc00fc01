import json

import cv2
import numpy as np
import pytest
from PIL import Image

from edgekit.config.recipe import read_recipe
from edgekit.convert.accuracy.data.masks import read_mask
from edgekit.convert.accuracy.data.samples import Classes
from edgekit.convert.accuracy.data.sets import find_pictures, further_files, read_validation
from edgekit.convert.accuracy.data.split import split_pictures
from edgekit.runtime.errors import InputError
from tests.support.models import color_picture, write_color_pictures, write_recipe
from tests.support.nets import write_scenes

CLASSES = Classes(["red", "Sea green", "blue"], 3)


def read(path, kind="classify", classes=CLASSES):
    return read_validation(path, kind, classes, path.parent)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image,label\nimages/0.png,2\nimages/1.png,1\n", "utf-8"),
        ("images/0.png,2\r\nimages/1.png,1", "utf-8-sig"),
        ("Survey, May\n\nFile;Class\nimages\\0.png;Blue\nimages\\1.png;sea_green\n;\n", "utf-16"),
        (
            "sep=;\nNo;Label;Path\n0;2,0;C:\\me\\images\\0.png\n1;1,0;C:\\me\\images\\1.png",
            "cp1252",
        ),
        ('label\tnote\timage\nblue\t"a, b"\t0.png\n Sea green \t\t1.png\nTotal: 2\n', "utf-8"),
        ("0.png,\uff42lue\n\uff11.png,sea\xa0green", "utf-8"),
        ("0.png,2.000000e+00\n1.png,1e0", "utf-8"),
        ("images/0.png 2\nimages/1.png 1\nimages/1.png 1\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    write_scenes(tmp_path / "images", 2)
    (tmp_path / "set.csv").write_bytes(text.encode(encoding))
    samples = read(tmp_path / "set.csv")
    assert [(s.picture.name, *s.truth) for s in samples] == [("0.png", 2), ("1.png", 1)]
    assert further_files(tmp_path / "set.csv") == [sample.picture for sample in samples]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.png,red\n1.png,pink", "line 2: the model has no class pink"),
        ("0.png,1\n1.png,3", "line 2: the model has no class 3"),
        ("no,image,label\n0,0.png,\n1,1.png,", "line 2: no class"),
        ("0.png,1\n1.png,", "line 2: no class"),
        ("0.png,1\ngone.png,1", "line 2: there is no picture gone.png"),
        ("0.png,1\n0.png,2", "line 2: 0.png was given another class"),
        ("0.png,0,1\n1.png,1,1", "could both be the class"),
        ("image,label\n", "names no pictures"),
    ],
)
def test_a_faulty_table_is_named_with_its_line(tmp_path, text, message):
    table = write_scenes(tmp_path / "set", 2) / "set.csv"
    table.write_text(text)
    with pytest.raises(InputError, match=message):
        read(table)


def test_class_folders_go_by_name_at_any_depth(tmp_path):
    for name in ("val/blue/monday", "val/sea-green"):
        write_scenes(tmp_path / "set" / name, 1)
    assert [sample.truth for sample in read(tmp_path / "set")] == [{2}, {1}]
    write_scenes(tmp_path / "set/val/pink", 1)
    with pytest.raises(InputError, match="no class pink"):
        read(tmp_path / "set")


def test_folders_that_are_no_classes_leave_pictures_unlabelled(tmp_path, caplog):
    for name in ("monday", "tuesday", "friday"):
        write_scenes(tmp_path / "set" / name, 1)
    assert [sample.truth for sample in read(tmp_path / "set")] == [None] * 3
    assert "unlabelled" in caplog.text


def test_yolo_and_coco_labels_give_the_same_boxes_under_the_model_s_ids(tmp_path):
    root = write_scenes(tmp_path / "set/images", 2).parent
    (root / "labels").mkdir()
    (root / "labels/0.txt").write_text("0 0.5 0.5 0.5 0.25\n\n1 0 0 0.5 0 0.5 1\n")
    (root / "classes.txt").write_text("blue\nred\n")
    boxes = [(9, [8, 12, 16, 8]), (4, [0, 0, 16, 32])]
    document = {
        "images": [{"id": 7 + index, "file_name": f"{index}.png"} for index in range(2)],
        "categories": [{"id": i, "name": n} for i, n in ((0, "things"), (4, "red"), (9, "blue"))],
        "annotations": [
            {"image_id": "7", "iscrowd": "0", "category_id": kind, "bbox": box}
            for kind, box in boxes
        ],
    }
    expected = np.array([[8, 12, 24, 20, 2, 0], [0, 0, 16, 32, 0, 0]])
    for path in (root, root / "images"):
        first, second = read(path, "detect")
        np.testing.assert_allclose(first.truth.rows * [32, 32, 32, 32, 1, 1], expected)
        assert not len(second.truth.rows)
    assert further_files(root / "images") == [root / "labels/0.txt", root / "classes.txt"]
    (root / "annotations").mkdir()
    (root / "annotations/val.json").write_text(json.dumps(document))
    for path in (root, root / "annotations/val.json"):
        np.testing.assert_allclose(read(path, "detect")[0].truth.rows, expected)


def yolo_set(root, pictures, labels, description):
    """Two pictures to train on and one to score, whose only box is of the set's class 0."""
    for split, count in (("train", 2), ("val", 1)):
        write_scenes(root / pictures.format(split), count, seed=count)
        (root / labels.format(split)).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            (root / labels.format(split) / f"{index}.txt").write_text("0 0.5 0.5 1 1")
    (root / "mine.yaml").write_text(f"{description}\nnames: [blue, red]")
    return root / pictures.format("val")


@pytest.mark.parametrize(
    ("pictures", "labels", "description"),
    [
        ("images/{}", "labels/{}", "path: /content/set\ntrain: images/train\nval: images/val"),
        ("{}/images", "{}/labels", "train: ../train/images\nval: ../val/images"),
        ("{}/Images", "{}/Labels", "train: C:\\me\\train\\Images\nval: [val/Images]"),
        ("{}", "{}/labels", "train: train\nval: val"),
    ],
)
def test_a_yolo_set_is_scored_on_its_val_under_its_own_names(
    tmp_path, pictures, labels, description
):
    root = tmp_path / "set"
    val = yolo_set(root, pictures, labels, description)
    for path in (root / "mine.yaml", root, val):
        (sample,) = read(path, "detect")
        assert (sample.picture, sample.truth.rows.tolist()) == (val / "0.png", [[0, 0, 1, 1, 2, 0]])
    assert len(find_pictures(root / "mine.yaml", "calibration", tmp_path)) == 2
    assert root / labels.format("val") / "0.txt" in further_files(root / "mine.yaml")
    assert root / "mine.yaml" in further_files(val)


def test_coco_categories_without_labels_go_by_order_after_their_heading(tmp_path, caplog):
    root = write_scenes(tmp_path / "set", 1)
    kinds = [(0, "parts", "none"), (3, "nut", "parts"), (8, "bolt", "parts")]
    document = {
        "images": [{"id": 1, "file_name": "0.png"}],
        "categories": [{"id": i, "name": name, "supercategory": up} for i, name, up in kinds],
        "annotations": [{"image_id": 1.0, "category_id": i, "bbox": [0, 0, 4, 4]} for i in (8, 3)],
    }
    (root / "set.json").write_text(json.dumps(document))
    assert read(root, "detect", Classes([], None))[0].truth.rows[:, 4].tolist() == [1, 0]
    assert "order of their ids" in caplog.text


def test_labels_that_differ_only_in_case_stay_apart():
    classes = Classes(["A", "a", "b"], 3)
    assert [classes.named(name) for name in "AaB"] == [{0}, {1}, {2}]


def test_the_label_of_a_lone_score_is_the_positive_class():
    assert Classes(["crack"], 2).named("crack") == {1}


def test_a_missing_picture_is_not_taken_for_its_namesake_in_another_folder(tmp_path):
    write_scenes(tmp_path / "red", 1)
    write_scenes(tmp_path / "blue", 2)
    (tmp_path / "set.csv").write_text("red/0.png,red\nred/1.png,red")
    with pytest.raises(InputError, match=r"line 2: there is no picture red/1\.png"):
        read(tmp_path / "set.csv")


@pytest.mark.parametrize(("after", "truth"), [("", None), (" 2", {2})])
def test_a_list_may_name_pictures_with_spaces(tmp_path, after, truth):
    folder = write_scenes(tmp_path / "my photos", 1)
    picture = (folder / "0.png").rename(folder / "day 1.png")
    (tmp_path / "set.txt").write_text(f"my photos/day 1.png{after}\n")
    assert read(tmp_path / "set.txt") == [(picture, truth)]


@pytest.mark.parametrize(
    ("pictures", "masks", "other", "named"),
    [
        ("images/val", "annotations/val", "annotations/train", "images/val"),
        ("JPEGImages", "SegmentationClass", "SegmentationObject", ""),
        ("JPEGImages", "SegmentationClass", "SegmentationObject", "JPEGImages"),
    ],
)
def test_masks_are_paired_in_the_usual_layouts(tmp_path, pictures, masks, other, named):
    picture, mask, _ = (write_scenes(tmp_path / n, 1) / "0.png" for n in (pictures, masks, other))
    assert read(tmp_path / named, "segment") == [(picture, mask)]


@pytest.mark.parametrize(
    "line", ["0 16 16 8 8", "0 0.5 0.5 0.1", "cat 0.5 0.5 0.1 0.1", "7 0 0 1 1"]
)
def test_a_faulty_yolo_line_is_named(tmp_path, line):
    (write_scenes(tmp_path / "set", 1) / "0.txt").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=r"0\.txt, line 2"):
        read(tmp_path / "set", "detect")


def test_a_palette_mask_is_read_by_index_and_a_colour_one_refused(tmp_path):
    root = write_scenes(tmp_path / "set/images", 1).parent
    (root / "masks").mkdir()
    ids = np.arange(32 * 32, dtype=np.uint8).reshape(32, 32) % 3
    mask = Image.fromarray(ids)
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.save(root / "masks/0.png")
    (sample,) = read(root, "segment")
    np.testing.assert_array_equal(read_mask(sample.truth, 32, 32), ids)
    mask.convert("RGB").save(sample.truth)
    with pytest.raises(InputError, match="colours, not class ids"):
        read_mask(sample.truth, 32, 32)


def parts(tmp_path, **keys):
    recipe = read_recipe(write_recipe(tmp_path, **keys))
    split = split_pictures(recipe, "classify", Classes(["red", "green", "blue"], 3), tmp_path)
    lists = split.calibration, split.search, [sample.picture for sample in split.scored]
    contents = [path.read_bytes() for paths in lists for path in paths]
    assert len(set(contents)) == len(contents), "a picture is in two parts"
    return split, [len(paths) for paths in lists]


@pytest.mark.parametrize(
    ("validation", "sizes"),
    [(None, [12, 6, 6]), ("a", [8, 4, 12]), ("copy", [8, 4, 12]), ("b", [16, 8, 24])],
)
def test_calibration_search_and_score_never_share_a_picture(tmp_path, validation, sizes):
    for name, seed in (("a", 0), ("copy", 0), ("b", 1)):
        write_color_pictures(tmp_path / name, seed=seed)
    split, found = parts(tmp_path, calibration="a", validation=validation)
    assert found == sizes
    assert split.held_out == (validation != "b")


def test_a_corrupt_photo_is_skipped_by_name(tmp_path, caplog):
    for name, seed in (("a", 0), ("b", 1)):
        (write_color_pictures(tmp_path / name, seed=seed) / "red/3.jpg").write_text(name)
    assert parts(tmp_path, calibration="a", validation="b")[1] == [16, 7, 23]
    assert all(f"{name}/red/3.jpg" in caplog.text for name in "ab")


def test_a_long_video_is_thinned_and_its_last_stretch_held_out(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (96, 64))
    for index in range(500):
        writer.write(color_picture("red", index))
    writer.release()
    split, sizes = parts(tmp_path, calibration="a.avi")
    assert sum(sizes) == 250
    assert max(int(p.stem) for p in split.search) < min(int(s.picture.stem) for s in split.scored)


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "does not exist"), ("", "holds no pictures"), ("a.bin", "not a video")],
)
def test_a_path_without_pictures_is_refused(tmp_path, name, message):
    (tmp_path / "a.bin").write_text("nothing")
    with pytest.raises(InputError, match=message):
        find_pictures(tmp_path / name, "calibration", tmp_path)
