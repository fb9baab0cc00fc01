import argparse
import getpass
import sys

from edgekit.cli.arguments import add_lookup
from edgekit.cli.boards import device_flags
from edgekit.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("address", metavar="user@host[:port]")
    add_lookup(parser)
    trust = parser.add_mutually_exclusive_group()
    trust.add_argument("--yes", "-y", action="store_true", help="accept an unknown host key")
    trust.add_argument("--fingerprint", metavar="SHA256:...", help="accept only this host key")


def _answer(question: str, secret: bool = False) -> str:
    """From the terminal, or a line of standard input."""
    if secret and sys.stdin.isatty():
        return getpass.getpass(question)
    print(question, end="" if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
    return sys.stdin.readline().rstrip("\r\n")


def run(args: argparse.Namespace) -> None:
    from edgekit.fleet.link import printable
    from edgekit.workflows.add import add

    def consent(fingerprint: str) -> bool:
        if args.yes:
            return True
        question = f"The host key of {args.address} is {fingerprint}. Trust it? (yes/no) "
        return _answer(question).strip() in ("y", "Y", "yes", "Yes", "YES", fingerprint)

    added = add(
        args.name,
        args.address,
        inventory=args.inventory,
        ssh_config=args.ssh_config,
        consent=consent if args.fingerprint is None else args.fingerprint,
        ask_password=lambda: _answer(f"Password for {args.address}: ", secret=True),
    )
    if args.json:
        print_json(added)
        return
    facts = added["facts"]
    about = f"{facts['model'] or facts['system']}, {facts['arch']}, Python {facts['python']}"
    print(f"Added {args.name} to {added['inventory']}: {added['profile']} ({printable(about)})")
    print("Next: edgekit deploy RECIPE", device_flags(args, args.name))
