"""Compares each board's newest run with its previous release."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from edgekit.report.records import Run
from edgekit.report.tables import cell

# Accuracy is measured on fixed data, so unlike a timing it has no noise to allow for.
ACCURACY_TOLERANCE = 0.01
# Below this, a change in frame age is the scheduler's doing, however large a share it is.
_LEAST_MS = 1.0
_UNJUDGED = {"invalid": "is invalid", "failed": "failed"}


@dataclass(frozen=True)
class Change:
    figure: str
    before: float
    after: float
    verdict: str  # better, worse or same

    @property
    def fraction(self) -> float:
        return self.after / self.before - 1


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    changes: list[Change]

    @property
    def regression(self) -> str | None:
        worse = [
            f"{change.figure} went from {cell(change.before)} to {cell(change.after)} "
            f"({change.fraction:+.1%})"
            for change in self.changes
            if change.verdict == "worse"
        ]
        place = " on ".join(filter(None, (self.after.model, self.after.name)))
        doubt = " The two runs had different sources." * (self.before.sources != self.after.sources)
        return f"{place}: {'; '.join(worse)}.{doubt}" if worse else None


def _by_conditions(runs: Sequence[Run]) -> dict[tuple[str, str, bool], list[Run]]:
    """A camera sets the pace of a paced run, so the two kinds are never compared."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.name, run.model, run.unpaced].append(run)
    return groups


def compare(runs: Sequence[Run], baseline: Sequence[Run], tolerance: float) -> list[Comparison]:
    """Only valid runs are compared. With a `baseline`, the earlier run comes from there, and is of
    the same target and precision if it can be.

    Otherwise it is the last run of another bundle or release, or failing that the run before.
    """
    comparisons = []
    references = _by_conditions(baseline)
    for conditions, (*earlier, after) in _by_conditions(runs).items():
        candidates = references.get(conditions, []) if baseline else earlier
        candidates = [run for run in candidates if run.status == "valid"]
        if baseline:
            candidates = [run for run in candidates if run.build == after.build] or candidates
        else:
            candidates = [run for run in candidates if _differs(run, after)] or candidates
        if candidates and after.status == "valid":
            before = candidates[-1]
            comparisons.append(Comparison(before, after, _changes(before, after, tolerance)))
    return comparisons


def _differs(one: Run, other: Run) -> bool:
    releases = {one.release, other.release} - {""}
    return (one.bundle, one.build) != (other.bundle, other.build) or len(releases) > 1


def _changes(before: Run, after: Run, tolerance: float) -> list[Change]:
    changes = []

    def add(
        figure: str, old: float | None, new: float | None, *, good: int, allowed: float
    ) -> None:
        """`good` is 1 where more is better, and -1 where less is."""
        if old and new is not None:
            gain = good * (new - old) / abs(old)
            verdict = "same" if abs(gain) <= allowed + 1e-9 else "better" if gain > 0 else "worse"
            changes.append(Change(figure, old, new, verdict))

    add("frames a second", before.fps, after.fps, good=1, allowed=tolerance)
    for name in ("p50", "p90"):
        old, new = getattr(before.age_ms, name), getattr(after.age_ms, name)
        allowed = max(tolerance, _LEAST_MS / old) if old else tolerance
        add(f"age {name} (ms)", old, new, good=-1, allowed=allowed)
    if before.accuracy.metric == after.accuracy.metric:
        old, new = before.accuracy.value, after.accuracy.value
        add(f"accuracy ({after.accuracy.metric})", old, new, good=1, allowed=ACCURACY_TOLERANCE)
    add("memory (MB)", before.peak_rss_mb, after.peak_rss_mb, good=-1, allowed=tolerance)
    return changes


def unjudged(runs: Sequence[Run]) -> list[str]:
    """Newest runs that cannot show the absence of a regression."""
    newest = [group[-1] for group in _by_conditions(runs).values()]
    # A board that failed before it loaded a model has no model's name, and so a group of its own.
    last = {run.name: run for run in runs}
    return [
        f"{run.name}: the newest run {_UNJUDGED[run.status]}. {' '.join(run.troubles)}".strip()
        for run in newest
        if run.status == "invalid" or (run.status == "failed" and last[run.name] is run)
    ]
