"""A report as Markdown, as CSV, and as rows of plain data."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from edgekit.report.contents import Contents, percent
from edgekit.report.records import Build, Measured, Run
from edgekit.report.tables import cell

_RUN_COLUMNS = ("board", "model", "build", "fps", "p50 ms", "p99 ms", "accuracy kept", "result")
_SUMMARY = (
    *("board", "model", "target", "precision", "unpaced"),
    *("fps", "age_p50_ms", "age_p99_ms", "accuracy_retained", "status"),
)


def _run_rows(contents: Contents) -> list[list[Any]]:
    return [
        [
            *(run.name, run.model, run.build + (", unpaced" if run.unpaced else "")),
            *(run.fps, run.age_ms.p50, run.age_ms.p99),
            *(percent(run.accuracy.retained), run.status),
        ]
        for run in contents.runs
    ]


def _escape(value: Any) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$@])", r"\\\1", " ".join(cell(value).split()))


def _table(heading: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    lines = ["| " + " | ".join(map(_escape, row)) + " |" for row in rows]
    head = [f"## {heading}", "", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
    return [*head, *lines, ""] if lines else []


def _list(heading: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {_escape(item)}" for item in items]
    return [f"## {heading}", "", *lines, ""] if lines else []


def markdown(contents: Contents) -> str:
    changes = (
        [
            pair.after.name,
            pair.after.model,
            c.figure,
            c.before,
            c.after,
            f"{c.fraction:+.1%}",
            c.verdict,
        ]
        for pair in contents.comparisons
        for c in pair.changes
    )
    builds = (
        [
            b.name or b.profile,
            b.model,
            b.build,
            b.fps,
            percent(b.accuracy.retained),
            b.status,
            b.refused,
        ]
        for b in contents.builds
    )
    findings = (
        f"{run.name}, {run.build}: {text}" if run.build else f"{run.name}: {text}"
        for run in contents.runs
        for text in (*run.troubles, run.bottleneck)
        if text
    )
    deploys = ([d.name, d.model, d.release, d.status, d.reason] for d in contents.deployed)
    return "\n".join(
        [
            *(f"# {_escape(contents.title)}", ""),
            *(f"Newest result: {contents.time:%Y-%m-%d %H:%M} UTC.", ""),
            *_list("Regressions", contents.regressions),
            *_table("Boards and builds", _RUN_COLUMNS, _run_rows(contents)),
            *_list("Findings", findings),
            *_table(
                "Changes from the previous release",
                ("board", "model", "figure", "before", "after", "change", "verdict"),
                changes,
            ),
            *_table(
                "Builds tried",
                ("for", "model", "build", "fps", "accuracy kept", "result", "why"),
                builds,
            ),
            *_table("Last deploys", ("board", "model", "release", "result", "why"), deploys),
        ]
    )


def _common_fields(entry: Measured) -> dict[str, Any]:
    return {
        "time": entry.time.isoformat(timespec="seconds"),
        "board": entry.name,
        **entry.model_dump(
            include={"model", "profile", "target", "precision", "bundle", "model_bytes", "fps"}
        ),
        **{f"age_{name}_ms": value for name, value in entry.age_ms},
        **{f"accuracy_{name}": value for name, value in entry.accuracy},
    }


def _run_fields(run: Run) -> dict[str, Any]:
    return {
        "kind": "bench",
        "status": run.status,
        **_common_fields(run),
        "reason": " ".join(run.troubles),
        **run.model_dump(
            include={"release", "unpaced", "frames", "dropped", "peak_rss_mb", "bottleneck"}
        ),
        "max_temperature_c": run.sensors.temperature_c.get("max"),
        **run.sensors.model_dump(
            include={"gpu_percent", "power_w", "energy_mj_per_frame", "power_mode"}
        ),
        **{f"stage_{name}_ms": value for name, value in run.stages_ms.items()},
    }


def run_summary(run: Run) -> dict[str, Any]:
    """The chief columns of its row in the CSV."""
    fields = _run_fields(run)
    return {name: fields[name] for name in _SUMMARY}


def _build_fields(build: Build) -> dict[str, Any]:
    reason = build.refused or " ".join(build.invalid_reasons)
    return {"kind": "build", "status": build.status, **_common_fields(build), "reason": reason}


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = cell(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def csv_text(contents: Contents) -> str:
    """One row for each run and each build, with figures unrounded."""
    rows = [*map(_run_fields, contents.runs), *map(_build_fields, contents.builds)]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()
