"""Arguments that several commands share."""

import argparse
from typing import Any

from edgekit.runtime.targets import PRECISIONS, TARGETS


def add_device(parser: argparse.ArgumentParser, group: Any = None) -> None:
    """`--device` is required, unless it is one of the mutually exclusive `group`."""
    (group or parser).add_argument(
        "--device",
        "-d",
        required=group is None,
        metavar="D",
        help="local, a host or group of the inventory, an SSH alias, or user@host[:port]",
    )
    add_lookup(parser)


def add_lookup(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inventory", "-i", metavar="FILE", help="default: ./inventory.yaml")
    parser.add_argument("--ssh-config", metavar="FILE", help="default: what ssh itself reads")


def add_build_choices(parser: argparse.ArgumentParser) -> None:
    for flag, names in (("--target", TARGETS), ("--precision", PRECISIONS)):
        parser.add_argument(
            flag, type=str.lower, choices=["auto", *names], help="overrides the recipe's"
        )
