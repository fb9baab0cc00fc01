import argparse
import logging

from edgekit.cli.arguments import add_device
from edgekit.cli.boards import lookup
from edgekit.cli.output import print_json
from edgekit.runtime.errors import InputError

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--lines", "-n", type=int, default=100, metavar="N", help="default: 100")
    parser.add_argument("--follow", "-f", action="store_true", help="keep printing new lines")


def _show(name: str, line: str) -> None:
    print(f"{name}: {line}\n", end="", flush=True)


def run(args: argparse.Namespace) -> int:
    from edgekit.workflows.logs import logs

    if args.follow and args.json:
        raise InputError("--follow never ends, so it has no JSON document. Leave one of them out.")
    document = logs(**lookup(args), lines=args.lines, follow=_show if args.follow else None)
    if args.json:
        print_json(document)
    for board in document["boards"]:
        if board.get("lines") == []:
            log.info("%s: its log is empty", board["name"])
        for line in () if args.json else board.get("lines", ()):
            _show(board["name"], line)
    return int(any("lines" not in board for board in document["boards"]))
