import pytest

from edgekit.config.labels import read_labels
from edgekit.runtime.errors import InputError


def read(tmp_path, text, name="labels.txt", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_labels(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "no\r\n007\r\ncafé au lait\r\nno"),
        ("l.txt", "\n no \n\n007\ncafé au lait\t\nno\n\n"),
        ("l.txt", "0 no\n1 007\n2  café au lait\n3 no\n"),
        ("l.csv", "0;no\n1;007\n2;café au lait\n3;no\n"),
        ("l.json", '["no", "007", "café au lait", "no"]'),
        ("l.txt", "1 007\n0 no\n3 no\n2 café au lait"),
        ("l.json", '{\n\t"0": ["no"],\n\t"1": "007",\n\t"2": "café au lait",\n\t"3": "no"\n}'),
        ("l.yaml", "nc: 4\nnames: {0: no, 2: café au lait, 1: 007, 3: no}"),
    ],
)
def test_labels_keep_their_text_and_place(tmp_path, name, text, encoding):
    assert read(tmp_path, text, name, encoding) == ["no", "007", "café au lait", "no"]


def test_numbered_labels_may_skip_ids(tmp_path):
    assert read(tmp_path, "0 person\n2 car") == ["person", "1", "car"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.yaml", "[true, 1.10]"),
        ("l.json", '["true", 1.10]'),
        ("l.json", '{"1.10": 1, "true": 0}'),
    ],
)
def test_structured_labels_are_never_read_as_values(tmp_path, name, text):
    assert read(tmp_path, text, name) == ["true", "1.10"]


def test_names_that_begin_with_numbers_stay_whole(tmp_path):
    assert read(tmp_path, "30 km/h\n50 km/h") == ["30 km/h", "50 km/h"]


@pytest.mark.parametrize(
    ("name", "text"), [("l.txt", "\n\n"), ("l.yaml", "a: b"), ("l.json", '[{"id": 1}]')]
)
def test_a_file_without_labels_is_refused(tmp_path, name, text):
    with pytest.raises(InputError, match="no labels"):
        read(tmp_path, text, name)
