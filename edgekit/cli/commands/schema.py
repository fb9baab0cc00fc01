import argparse

from edgekit.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=["recipe", "profile"], default="recipe")


def run(args: argparse.Namespace) -> None:
    from edgekit.workflows.schema import schema

    print_json(schema(args.kind))
