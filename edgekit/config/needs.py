"""Prints the extras that a recipe needs: ``python -m edgekit.config.needs RECIPE [TARGET]``.

The Makefile runs it in the base install, so it reads the recipe without checking it.
"""

import sys
from pathlib import Path

from edgekit.config.samples import PHOTOS
from edgekit.config.yamlfile import read_yaml
from edgekit.runtime.errors import InputError
from edgekit.runtime.targets import TARGETS


def extras_for(path: Path, target: str = "") -> list[str]:
    try:
        recipe = read_yaml(path).data
    except InputError:
        return []  # a bundle, or a fault that the command itself will report
    if not isinstance(recipe, dict):
        return []
    model = str(recipe.get("model") or ".onnx").lower()
    chosen = TARGETS.get((target or str(recipe.get("target"))).lower())
    extras = {
        "" if model.endswith((".onnx", ".tflite")) else "torch",
        "hf" if model.startswith("hf:") else "",
        "samples" if PHOTOS in str(recipe) else "",
        chosen.extra if chosen else "",
    }
    return sorted(extras - {""})


if __name__ == "__main__":
    print(" ".join(extras_for(Path(sys.argv[1]), *sys.argv[2:])))
