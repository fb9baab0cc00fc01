import argparse
from typing import Any

from edgekit.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle")
    parser.add_argument("images", nargs="+", metavar="image", help="a file or a folder")
    parser.add_argument("--draw", metavar="DIR", help="write each picture with its answer here")


def _shape(nested: Any) -> list[int]:
    return [len(nested), *(_shape(nested[0]) if nested else [])] if isinstance(nested, list) else []


def run(args: argparse.Namespace) -> None:
    from edgekit.workflows.predict import predict

    entries = predict(args.bundle, args.images, draw=args.draw)
    if args.json:
        print_json(entries)
        return
    for entry in entries:
        print(entry["image"])
        for found in entry.get("classes", []) + entry.get("detections", []):
            box = [round(edge) for edge in found["box"]] if "box" in found else ""
            print(f"  {found['score']:.3f}  {found['label']}  {box}".rstrip())
        if entry.get("detections") == []:
            print("  nothing found")
        for name, values in entry.get("outputs", {}).items():
            print(f"  {name}: shape {_shape(values)}; --json gives the values")
        for key in ("mask", "drawn"):
            if key in entry:
                print(f"  {key}: {entry[key]}")
