import argparse
import shlex

from edgekit.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file, net.py:Net, timm:NAME, torchvision:NAME or hf:REPO")
    parser.add_argument("--output", "-o", default="recipe.yaml", metavar="FILE")
    parser.add_argument("--weights", metavar="FILE", help="a checkpoint for a class or a factory")
    parser.add_argument("--width", type=int, help="of the input, where the model leaves it open")
    parser.add_argument("--height", type=int)
    parser.add_argument("--allow-pickle", action="store_true", help="trust a pickled module")
    parser.add_argument("--force", action="store_true", help="replace an existing recipe")


def run(args: argparse.Namespace) -> None:
    from edgekit.workflows.init import init

    drafted = init(
        args.model,
        output=args.output,
        weights=args.weights,
        width=args.width,
        height=args.height,
        allow_pickle=args.allow_pickle,
        force=args.force,
    )
    if args.json:
        print_json(drafted)
        return
    print(f"Wrote {drafted.recipe}, for the task {drafted.task}.")
    if drafted.guessed:
        print(f"Guessed, so please check: {', '.join(sorted(drafted.guessed))}.")
    print(f"Next: edgekit build {shlex.quote(str(drafted.recipe))}")
