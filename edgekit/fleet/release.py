"""Describes a release on the host: bundle, agent, packages and settings, named by their hash."""

import copy
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import edgekit
from edgekit.fleet.archives import Archive, key_of, pack
from edgekit.fleet.survey import Survey, packages_for
from edgekit.fleet.wheels import fetch
from edgekit.runtime.files import sha256_file
from edgekit.runtime.images import list_images
from edgekit.runtime.manifest import MANIFEST, bundle_id, read_manifest

# Keys of the settings that are for the host alone. Each entry of the first has `at` (the keys that
# lead to a value) and `path` (the host's file, with which that value begins).
TRAVELS, PACKAGES = "travels", "packages"


@dataclass(frozen=True)
class Release:
    document: dict[str, Any]  # as the board's `release` module describes it
    content: dict[str, Path]  # by hash: where the host has what the board may lack
    kind: str  # the same for boards that can share what `prepare` makes

    @property
    def id(self) -> str:
        return str(self.document["id"])


def _pack_travelling(path: Path) -> tuple[Archive, str]:
    """Under names that every board can store, in the same order."""

    def plain(name: str) -> str:
        return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-100:]

    if path.is_file():
        return pack({plain(path.name): path}), plain(path.name)
    images = [Path(image) for image in list_images(path)]
    return pack({f"images/{i:06d}-{plain(p.name)}": p for i, p in enumerate(images)}), "images"


def plan_release(
    found: Survey,
    agent: Archive,
    bundle: Path | None,
    settings: dict[str, Any],
    packages: Iterable[str] = (),
    live: dict[str, Any] | None = None,
) -> Release:
    """`live` is the board's good release, if the settings take anything over from it."""
    settings = copy.deepcopy(settings)
    archives = [agent]
    for travel in settings.pop(TRAVELS, []):
        holder = settings
        for key in travel["at"][:-1]:
            holder = holder[key]
        value = holder[travel["at"][-1]]
        archive, name = _pack_travelling(Path(travel["path"]))
        archives.append(archive)
        # Relative to the board's home, so that the release is the same on every board.
        place = f"./trees/{archive.sha256}/{name}"
        holder[travel["at"][-1]] = place + value.removeprefix(travel["path"])

    manifest = read_manifest(bundle) if bundle else None
    extra = sorted({*settings.get(PACKAGES, []), *packages})
    chosen = packages_for(found, manifest.target if manifest else None, extra)
    wheels = [fetch(found.platform, *pair) for pair in sorted(chosen.send.items())]
    archives += wheels
    trees = {each.sha256: {"size": each.size, "unpacked": each.unpacked} for each in archives}
    text = json.dumps(settings)
    trees |= {
        digest: tree for digest, tree in (live or {}).get("trees", {}).items() if digest in text
    }
    content = {archive.sha256: archive.path for archive in archives}

    files: dict[str, dict[str, Any]] = {}
    about: dict[str, Any] = {"edgekit": edgekit.__version__, "profile": found.profile.name}
    about |= {"sent": chosen.send, "own": chosen.own, "python": found.platform.python}
    about["apt"] = {module: found.apt[module] for module in chosen.own}
    if bundle and manifest:
        own = {"sha256": sha256_file(bundle / MANIFEST), "size": (bundle / MANIFEST).stat().st_size}
        files = manifest.files | {MANIFEST: own}
        content |= {file["sha256"]: bundle / name for name, file in files.items()}
        about |= {"model": manifest.name, "bundle": bundle_id(bundle)}
        about |= {"target": manifest.target, "precision": manifest.precision}
    is_old_arm = (found.platform.arch, found.platform.python) == ("aarch64", "3.6")
    document = {
        "about": about,
        "files": files,
        "trees": trees,
        "agent": agent.sha256,
        "packages": [wheel.sha256 for wheel in wheels],
        # The OpenBLAS in that Python's last NumPy misreads a Jetson's CPU.
        "environment": {"OPENBLAS_CORETYPE": "ARMV8"} if is_old_arm else {},
    }
    document["id"] = key_of(document, settings | {"board": None})[:12]
    kind = key_of(about.get("bundle"), found.profile.name, found.platform, chosen.own, chosen.send)
    return Release(document | {"settings": settings}, content, kind)
