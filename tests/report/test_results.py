import io
import json
from pathlib import Path

import numpy as np
import pytest

from edgekit.report.records import read_records
from edgekit.report.results import load_results, save_result
from edgekit.report.tables import print_table
from edgekit.runtime.errors import InputError
from edgekit.workflows.report import report
from tests.report.examples import run


def test_results_come_back_in_order():
    for index in range(5):
        save_result("build", {"index": np.int64(index), "path": Path("a")})
    assert [(r["index"], r["path"], r["version"]) for r in load_results()] == [
        (index, "a", 1) for index in range(5)
    ]


def test_a_newer_version_is_refused():
    save_result("bench", {}).write_text('{"version": 2, "kind": "future", "boards": 7}')
    with pytest.raises(InputError, match=r"format 2.*Upgrade edgekit"):
        load_results()


@pytest.mark.parametrize(
    "content",
    [
        *("", "[]", "null", "{}", '{"kind": "bench"}', '{"kind": "bench", "time": 3}'),
        '{"boards": [{"name": "a", "fps": "fast"}]}',
        '{"boards": [{"name": "a", "fps": NaN}]}',
        '{"kind": "bench", "boards": [3]}',
        '{"boards": [{"name": "a", "status": "running", "fps": 30}]}',
        pytest.param("[" * 100_000, id="nested"),
        '{"boards": [{"name": "a", "fps": 1, "sample": {"jpeg": "\\" onload=\\""}}]}',
    ],
)
def test_a_wrong_file_is_named_and_the_old_page_stays(content):
    Path("wrong.json").write_text(content)
    Path("report.html").write_text("old")
    with pytest.raises(InputError, match=r"wrong\.json"):
        report("wrong.json")
    assert Path("report.html").read_text() == "old"


def test_one_damaged_file_does_not_hide_the_kept_results():
    save_result("bench", {}).write_text("{")
    save_result("build", {"accuracy": {"retained": float("nan")}})
    save_result("bench", {"boards": [run()]})
    assert [row["board"] for row in report().runs] == ["door"]


def test_what_bench_printed_is_a_result():
    Path("printed.json").write_text(json.dumps({"boards": [{"name": "a", "fps": 4}]}))
    assert report("printed.json").runs[0]["fps"] == 4
    failed = {"boards": [{"name": "a", "error": "No route."}], "result": None}
    Path("printed.json").write_text(json.dumps(failed))
    assert report("printed.json").unjudged == ["a: the newest run failed. No route."]


def test_only_runs_that_are_shown_keep_their_pictures_in_memory():
    pictures = [("door", "AAAA"), ("yard", "BBBB"), ("door", "CCCC"), ("door", "DDDD")]
    paths = [save_result("bench", {"boards": [run(n, sample={"jpeg": j})]}) for n, j in pictures]
    for order in (paths, paths[::-1], paths * 2):
        runs = [records.runs[0] for records in read_records(order)]
        assert [each.sample.jpeg for each in runs] == ["", "BBBB", "", "DDDD"]
        assert [len(each.sensors.timeline) for each in runs] == [0, 21, 0, 21]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "edgekit bench"),
        ({"results": "absent.json"}, "absent.json"),
        ({"output": "result.json"}, "ends in .html"),
        ({"tolerance_percent": float("nan")}, "percentage"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(InputError, match=message):
        report(**options)


def test_terminal_cells_stay_text():
    out = io.StringIO()
    print_table(["[b]name", "fps"], [["[red]a:smile:\x1b[2J", 12.345], ["b", None]], file=out)
    head, _, first, second = (line.split() for line in out.getvalue().splitlines())
    assert (head, second) == (["[b]name", "fps"], ["b", "-"])
    assert first == ["[red]a:smile:\\x1b[2J", "12.3"]
