import argparse
import logging

from edgekit.cli.output import print_json

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="*", metavar="RESULT", help="files or folders; default: all that are kept"
    )
    parser.add_argument(
        "--output",
        "-o",
        action="append",
        metavar="FILE",
        help=".html, .md or .csv; may be repeated; default: report.html",
    )
    parser.add_argument(
        "--baseline",
        action="append",
        default=[],
        metavar="RESULT",
        help="compare with this, and not with each board's previous release",
    )
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit with 1 on a regression, or if a newest run is invalid or failed",
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=10,
        metavar="PERCENT",
        help="how much worse speed and memory may get; default: 10",
    )


def run(args: argparse.Namespace) -> int:
    from edgekit.report.tables import cell, print_table
    from edgekit.workflows.report import report

    written = report(
        args.results,
        output=args.output or "report.html",
        baseline=args.baseline,
        tolerance_percent=args.tolerance,
    )
    level = logging.ERROR if args.fail_on_regression else logging.WARNING
    for finding in written.regressions + written.unjudged:
        log.log(level, "%s", cell(finding))
    if args.fail_on_regression and not written.compared:
        log.warning("No run has a valid earlier one, so nothing was compared.")
    if args.json:
        print_json(written)
    else:
        if written.runs:
            print_table(list(written.runs[0]), [list(row.values()) for row in written.runs])
        for path in written.files:
            print(f"Wrote {path}")
    return int(args.fail_on_regression and not written.passed)
