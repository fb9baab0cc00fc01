"""`build`: a recipe becomes a checked bundle, or is found in the cache."""

import contextlib
import logging
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from edgekit.config.home import cache_folder
from edgekit.config.profile import Profile, read_profile
from edgekit.config.recipe import Recipe, read_recipe
from edgekit.convert.fingerprint import build_key
from edgekit.runtime.errors import InputError
from edgekit.runtime.manifest import bundle_id, is_bundle, read_manifest, verify_files
from edgekit.workflows.choose import choose

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Built:
    bundle: Path
    id: str
    model_file: Path
    target: str
    precision: str
    accuracy: dict[str, Any]
    details: dict[str, Any]
    cached: bool


def build(
    recipe: str | Path | Recipe,
    *,
    profile: str | Path | Profile | None = None,
    target: str | None = None,
    precision: str | None = None,
    output: str | Path | None = None,
) -> Built:
    """Convert and check a recipe's model, for `profile` or else for this machine.

    `target` and `precision` override the recipe's. The bundle lies in the cache, or in the
    folder `output`.
    """
    recipe = recipe if isinstance(recipe, Recipe) else read_recipe(recipe)
    profile = profile if isinstance(profile, Profile) else read_profile(profile or "generic")
    if output:
        _check_output(Path(output))
    target, precision = choose(recipe, profile, target, precision)
    folder = cache_folder("bundles") / build_key(recipe, profile, target, precision)
    with FileLock(f"{folder}.lock"):
        cached = _is_whole(folder)
        if cached:
            log.info("%s is unchanged: using its last %s build", recipe.path, target)
            os.utime(folder)
        else:
            _make(recipe, profile, target, precision, folder)
        if output:
            folder = _copy_out(folder, Path(output).absolute())
    return describe_bundle(folder, cached)


def describe_bundle(folder: Path, cached: bool = True) -> Built:
    manifest = read_manifest(folder)
    return Built(
        bundle=folder,
        id=bundle_id(folder),
        model_file=folder / manifest.model_file,
        target=manifest.target,
        precision=manifest.precision,
        accuracy=manifest.accuracy,
        details=manifest.details,
        cached=cached,
    )


def _is_whole(folder: Path) -> bool:
    try:
        verify_files(folder, read_manifest(folder))
    except InputError:
        return False
    return True


def _make(recipe: Recipe, profile: Profile, target: str, precision: str, folder: Path) -> None:
    # A cached build should not wait for these imports.
    from edgekit.convert.assemble import assemble
    from edgekit.convert.sources.load import load_source

    partial = folder.with_suffix(".partial")
    for stale in (folder, partial):
        shutil.rmtree(stale, ignore_errors=True)
    try:
        # Exporters and users' code print, and standard output is for the result.
        with contextlib.redirect_stdout(sys.stderr):
            source = load_source(recipe)
            if source.precision != "fp32" or source.ready:
                precision = _as_it_is(recipe, source.precision, precision)
            elif precision == "auto":
                precision = "fp32"
            partial.mkdir()
            assemble(recipe, source, profile, target, precision, partial)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _as_it_is(recipe: Recipe, own: str, asked: str) -> str:
    if asked not in ("auto", own):
        raise InputError(
            f"{recipe.path}: {recipe.model} is already {own} and is deployed as it is, so it "
            f"cannot become {asked}. Use --precision auto, or build from the float original."
        )
    return own


def _check_output(output: Path) -> None:
    """A folder is replaced only if it is empty, or holds a bundle and nothing else."""
    if not output.exists():
        return
    if output.is_dir():
        own = {"manifest.json", *read_manifest(output).files} if is_bundle(output) else set()
        held = (path.relative_to(output) for path in output.rglob("*") if not path.is_dir())
        if all(path.as_posix() in own for path in held):
            return
    raise InputError(
        f"{output} holds files that are not a bundle's, and they would be lost. "
        "Give -o a new or empty folder."
    )


def _copy_out(folder: Path, output: Path) -> Path:
    output = output.resolve()
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as scratch:
        fresh = shutil.copytree(folder, Path(scratch, "new"))
        if output.exists():
            output.rename(Path(scratch, "old"))
        fresh.rename(output)
    return output
