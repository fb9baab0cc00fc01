"""What a report says, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from edgekit.report.changes import Comparison, compare, unjudged
from edgekit.report.records import Build, Deployed, Records, Run


@dataclass(frozen=True)
class Contents:
    runs: list[Run]  # the newest of each build on each board, fastest first within a model
    builds: list[Build]
    deployed: list[Deployed]  # each board's last deploy
    comparisons: list[Comparison]
    unjudged: list[str]
    tolerance: float
    time: datetime

    @property
    def models(self) -> list[str]:
        return sorted({entry.model for entry in (*self.runs, *self.builds)})

    @property
    def title(self) -> str:
        names = [name for name in self.models if name]
        return ", ".join(names) if 0 < len(names) <= 3 else "Benchmark report"

    @property
    def regressions(self) -> list[str]:
        return [pair.regression for pair in self.comparisons if pair.regression]


def gather(results: Sequence[Records], baseline: Sequence[Records], tolerance: float) -> Contents:
    """`results` are oldest first, and there is at least one."""
    runs = [run for result in results for run in result.runs]
    builds = [build for result in results for build in result.builds]
    deployed = [entry for result in results for entry in result.deployed]
    last = {run.name: run for run in runs}
    shown = [run for run in runs if run.status != "failed" or last[run.name] is run]
    newest_runs = {run.place: run for run in shown}
    newest_builds = {(b.model, b.profile, b.name, b.build): b for b in builds}
    # A tune builds its candidates, and its entries say all that those builds' own do.
    tuned = {(b.model, b.profile, b.build): b.time for b in builds if b.name}
    kept = [
        build
        for build in newest_builds.values()
        if build.name
        or build.time >= tuned.get((build.model, build.profile, build.build), build.time)
    ]
    return Contents(
        runs=sorted(newest_runs.values(), key=lambda r: (r.fps is None, r.model, -(r.fps or 0))),
        builds=sorted(kept, key=lambda b: (b.model, b.name, bool(b.refused), -(b.fps or 0))),
        deployed=sorted({d.name: d for d in deployed}.values(), key=lambda entry: entry.name),
        comparisons=compare(runs, [run for result in baseline for run in result.runs], tolerance),
        unjudged=unjudged(runs),
        tolerance=tolerance,
        time=results[-1].time,
    )


def percent(fraction: float | None) -> str | None:
    return None if fraction is None else f"{fraction:.1%}"
