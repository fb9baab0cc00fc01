import csv
from pathlib import Path

from markdown_it import MarkdownIt

from edgekit.report.results import save_result
from edgekit.workflows.report import report
from tests.report.examples import run, tune


def test_csv_has_every_figure_and_no_formula():
    save_result("tune", tune())
    save_result("bench", {"boards": [run('=1+1,"x"', fps=12.3456, model=" @a")]})
    report(output="r.csv")
    with open("r.csv", newline="") as file:
        bench, chosen, refused = csv.DictReader(file)
    assert (bench["board"], bench["model"]) == ('\'=1+1,"x"', "' @a")
    assert (float(bench["fps"]), float(bench["stage_infer_ms"])) == (12.3456, 1000 / 12.3456)
    assert (chosen["status"], refused["status"]) == ("chosen", "refused")
    assert "floor" in refused["reason"]


def test_markdown_keeps_names_as_text():
    name = "<b>a|b</b> *c* [d](e) `f` &amp;"
    save_result("bench", {"boards": [run(name + "\n# g")]})
    report(output="r.md")
    tokens = MarkdownIt().enable("table").parse(Path("r.md").read_text())
    pieces = [piece for token in tokens for piece in token.children or ()]
    assert {piece.type for piece in pieces} == {"text"}
    assert name + " # g" in [piece.content for piece in pieces]
