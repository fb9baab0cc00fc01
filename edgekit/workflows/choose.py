"""Settles which target and precision a build is for."""

import logging

from edgekit.config.profile import Profile
from edgekit.config.recipe import Recipe
from edgekit.config.text import suggest
from edgekit.runtime.errors import InputError
from edgekit.runtime.targets import PRECISIONS, TARGETS

_READY_TARGETS = ("tflite", "armnn")

log = logging.getLogger(__name__)


def _known(word: str, kind: str, names: tuple[str, ...]) -> str:
    if word.lower() not in names:
        raise InputError(f"There is no {kind} {word}. {suggest(word, names)}")
    return word.lower()


def choose(
    recipe: Recipe, profile: Profile, target: str | None, precision: str | None
) -> tuple[str, str]:
    """The precision stays `auto` where it is the source model's own."""
    target = _known(target or recipe.target, "target", ("auto", *TARGETS))
    precision = _known(precision or recipe.precision, "precision", ("auto", *PRECISIONS))
    ready = recipe.model.lower().endswith(".tflite")
    if target == "auto":
        target = _READY_TARGETS[0] if ready else profile.default.target
    if target not in profile.targets:
        raise InputError(
            f"{profile.name} does not run {target}. Use --target with one of: "
            f"{', '.join(profile.targets)}; or --profile for a board that does."
        )
    if ready and target not in _READY_TARGETS:
        raise InputError(
            f"{recipe.path}: a .tflite file is deployed as it is, which {target} cannot run. "
            f"Use --target {' or '.join(_READY_TARGETS)}."
        )
    precisions = TARGETS[target].precisions
    if precision == "auto" and not ready:
        usual = profile.default.precision
        if usual in precisions and (usual != "int8" or recipe.calibration):
            precision = usual
    if precision not in ("auto", *precisions):
        raise InputError(f"{target} has no {precision}. Use --precision {' or '.join(precisions)}.")
    return target, precision
