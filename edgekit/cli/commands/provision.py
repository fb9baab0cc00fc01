import argparse
import getpass
import sys

from edgekit.cli.arguments import add_device
from edgekit.cli.boards import device_flags, lookup, remark_on
from edgekit.cli.output import print_json
from edgekit.runtime.targets import TARGETS


def configure(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument("--check", action="store_true", help="only tell what would change")
    parser.add_argument("--offline", action="store_true", help="install nothing with apt")
    parser.add_argument("--profile", metavar="P", help="default: what the device tree matches")
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        type=str.lower,
        choices=list(TARGETS),
        help="install for this target alone; may be repeated; default: all of the profile's",
    )
    parser.add_argument("--become-password-file", metavar="FILE", help="holds sudo's password")
    parser.add_argument(
        "ansible", nargs="*", metavar="-- ARG", help="passed on to ansible-playbook"
    )


def _ask_password(names: list[str]) -> str:
    others = f" and {len(names) - 1} more" if names[1:] else ""
    try:
        return getpass.getpass(f"sudo password on {names[0]}{others}: ")
    except EOFError:
        raise KeyboardInterrupt from None


def run(args: argparse.Namespace) -> int:
    from edgekit.report.tables import print_table
    from edgekit.workflows.provision import provision

    result = provision(
        **lookup(args),
        check=args.check,
        offline=args.offline,
        profile=args.profile,
        targets=args.target,
        become_password_file=args.become_password_file,
        ask_password=_ask_password if sys.stdin.isatty() else None,
        ansible_arguments=args.ansible,
    )
    boards = result["boards"]
    if args.json:
        print_json(result)
    else:
        print_table(
            ("board", "profile", "status", "changes"),
            ((b["name"], b["profile"], b["status"], len(b["changes"])) for b in boards),
            title="What would change" if args.check else None,
        )
    failed = remark_on(boards, ("changed", "unchanged"))
    if not (failed or args.check or args.json):
        print("Next: edgekit doctor", device_flags(args, args.device))
    return failed
