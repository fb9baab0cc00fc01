import argparse
import getpass
import shlex
import sys

from edgekit.cli.arguments import add_device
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
    from edgekit.report.tables import cell, print_table
    from edgekit.workflows.provision import provision

    result = provision(
        args.device,
        inventory=args.inventory,
        ssh_config=args.ssh_config,
        check=args.check,
        offline=args.offline,
        profile=args.profile,
        targets=args.target,
        become_password_file=args.become_password_file,
        ask_password=_ask_password if sys.stdin.isatty() else None,
        ansible_arguments=args.ansible,
    )
    boards = result["boards"]
    failed = any(board["error"] for board in boards)
    if args.json:
        print_json(result)
        return int(failed)
    print_table(
        ("board", "profile", "status", "changes"),
        ((b["name"], b["profile"], b["status"], len(b["changes"])) for b in boards),
        title="What would change" if args.check else None,
    )
    for board in boards:
        for text in filter(None, (*board["notes"], board["error"])):
            print(cell(f"{board['name']}: {text}"))
    if not failed and not args.check:
        print(f"Next: edgekit doctor --device {shlex.quote(args.device)}")
    return int(failed)
