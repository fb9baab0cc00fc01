"""Content by hash: single files in ``objects/``, and unpacked archives in ``trees/``.

Whatever bears its final name is whole and on the disk. Work in progress ends in ``.partial``.
"""

import contextlib
import json
import os
import re
import shutil
import zipfile
from typing import IO, Dict, Iterable, Optional, Union

from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.files import sha256_file, sync_folder

PARTIAL = ".partial"
_INDEX = ".sizes.json"


def entry(home: str, kind: str, digest: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{8,64}", digest):
        raise EdgekitError(f"{digest!r} is not a hash. Use the same edgekit for all steps.")
    return os.path.join(home, kind, digest)


def inside(folder: str, name: str) -> str:
    """The path of a relative name, which cannot lead out of the folder."""
    if "\0" in name or any(part in ("", ".", "..") for part in name.split("/")):
        raise EdgekitError(f"{name!r} would lie outside its folder. Build the bundle again.")
    # Python 3.6 without a locale takes only ASCII, or bytes in this disguise.
    return os.path.join(folder, os.fsdecode(name.encode()))


def remove(path: str) -> None:
    """A folder loses its name first, so that half of it is never taken for the whole."""
    if os.path.isdir(path) and not os.path.islink(path):
        if not path.endswith(PARTIAL):
            remove(path + ".old" + PARTIAL)
            os.rename(path, path + ".old" + PARTIAL)
            path += ".old" + PARTIAL
        shutil.rmtree(path, ignore_errors=True)
    else:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def is_intact(path: str, digest: str) -> bool:
    return os.path.isfile(path) and sha256_file(path) == digest


def received_bytes(home: str, digest: str) -> int:
    path = entry(home, "objects", digest) + PARTIAL
    return os.path.getsize(path) if os.path.exists(path) else 0


def receive(home: str, digest: str, offset: int, data: bytes) -> None:
    os.makedirs(os.path.join(home, "objects"), exist_ok=True)
    path = entry(home, "objects", digest) + PARTIAL
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)


def seal(home: str, digest: str) -> bool:
    """Give an upload its name, or drop it if it is not what was promised."""
    path = entry(home, "objects", digest)
    if not is_intact(path + PARTIAL, digest):
        remove(path + PARTIAL)
        return False
    sync_files([path + PARTIAL])
    os.replace(path + PARTIAL, path)
    sync_folder(os.path.dirname(path))
    return True


def place(home: str, digest: str, path: str) -> None:
    """Make an object appear at a path, without a second copy where the file system allows."""
    source = entry(home, "objects", digest)
    if os.path.exists(path) and os.path.samefile(source, path):
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    remove(path + PARTIAL)
    try:
        os.link(source, path + PARTIAL)
    except OSError:
        shutil.copyfile(source, path + PARTIAL)
        sync_files([path + PARTIAL])
    os.replace(path + PARTIAL, path)
    sync_folder(os.path.dirname(path))


def sync_files(paths: Iterable[str]) -> None:
    for path in paths:
        sync_folder(path)  # a file is opened and flushed in the same way


def unpack(home: str, digest: str, archive: Union[str, IO[bytes]]) -> None:
    tree = entry(home, "trees", digest)
    partial = f"{tree}.{os.getpid()}{PARTIAL}"
    remove(partial)
    os.makedirs(partial)
    try:
        _extract(archive, partial)
        for root, _, names in os.walk(partial):
            sync_files([os.path.join(root, name) for name in names] + [root])
        if tree_fault(home, digest):  # else another session has just brought the same
            remove(tree)
            os.rename(partial, tree)
            sync_folder(os.path.dirname(tree))
    finally:
        remove(partial)


def _extract(archive: Union[str, IO[bytes]], folder: str) -> None:
    sizes: Dict[str, int] = {}
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            path = inside(folder, member.filename)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            mode = 0o700 if member.external_attr >> 16 & 0o100 else 0o600
            with packed.open(member) as source:  # noqa: SIM117
                with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                    shutil.copyfileobj(source, file, 1 << 20)
            sizes[member.filename] = member.file_size
    with open(os.path.join(folder, _INDEX), "w") as index:
        json.dump(sizes, index)


def tree_fault(home: str, digest: str) -> Optional[str]:
    """What is missing or cut off. Sizes only: hashing a runtime takes too long on a card."""
    tree = entry(home, "trees", digest)
    name = ""
    try:
        with open(os.path.join(tree, _INDEX)) as index:
            for name, size in json.load(index).items():
                if os.path.getsize(inside(tree, name)) != size:
                    return f"{name} has changed"
    except (OSError, ValueError):
        return f"{name or tree} is missing"
    return None
