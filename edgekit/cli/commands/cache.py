import argparse

from edgekit.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-mb", type=float, metavar="N", help="trim to this size; 0 empties it")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="trim what is this old")


def run(args: argparse.Namespace) -> None:
    from edgekit.workflows.cache import cache

    state = cache(max_mb=args.max_mb, older_than_days=args.older_than)
    if args.json:
        print_json(state)
        return
    print(f"{state['folder']}: {state['bytes'] / 1e6:.1f} MB")
    for kind in state["kinds"]:
        print(f"  {kind['kind']:<12} {kind['entries']:>5} entries {kind['bytes'] / 1e6:>9.1f} MB")
    if state["bytes_freed"]:
        print(f"Freed {state['bytes_freed'] / 1e6:.1f} MB.")
