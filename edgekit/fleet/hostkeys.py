"""Checks a board's host key against the same files as ssh."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

import paramiko

from edgekit.fleet.sshconfig import Route, run_tool
from edgekit.runtime.errors import EdgekitError

# A function that is given an unknown key's fingerprint, or the only fingerprint that will do.
Consent = Callable[[str], bool] | str

_writing = threading.Lock()

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KnownKey:
    kind: str
    base64: str
    revoked: bool
    file: str


def known_keys(route: Route) -> list[KnownKey]:
    """ssh-keygen does the matching: names there can be hashed, or patterns."""
    keys = []
    for file in route.known_hosts + route.global_known_hosts:
        if not file.is_file():
            continue
        for line in run_tool("ssh-keygen", "-F", route.key_name, "-f", str(file)).stdout.split(
            "\n"
        ):
            words = line.split()
            marker = words.pop(0) if line.startswith("@") else None
            if len(words) >= 3 and not line.startswith("#") and marker != "@cert-authority":
                keys.append(KnownKey(words[1], words[2], marker == "@revoked", str(file)))
    return keys


def check_host_key(
    name: str, route: Route, known: list[KnownKey], key: paramiko.PKey, consent: Consent | None
) -> None:
    same = [entry for entry in known if entry.base64 == key.get_base64()]
    trusted = [entry for entry in known if not entry.revoked]
    if revoked := [entry for entry in same if entry.revoked]:
        raise EdgekitError(f"{name}: its host key is revoked in {revoked[0].file}. Renew the key.")
    if isinstance(consent, str) and consent != key.fingerprint:
        raise EdgekitError(
            f"{name}: its host key is {key.fingerprint} ({key.get_name()}), and not the one that "
            "was given; this may be another machine. Check the address and the fingerprint."
        )
    if same:
        return
    if trusted:
        raise EdgekitError(
            f"{name}: its host key has changed, to {key.fingerprint}; this may be another machine. "
            "If the board was reflashed, forget the old key and add the board again: "
            f"ssh-keygen -f '{trusted[0].file}' -R '{route.key_name}'"
        )
    is_agreed = route.accepts_new_keys or isinstance(consent, str)
    if not (is_agreed or (callable(consent) and consent(key.fingerprint))):
        raise EdgekitError(
            f"{name}: its host key, {key.fingerprint}, is unknown and was not accepted. "
            f"Confirm it with: edgekit add {name if '@' not in name else 'NAME'} "
            f"{route.user}@{route.host}:{route.port}"
        )
    for file in route.known_hosts[:1]:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with _writing, file.open("a") as out:
            gap = "\n" if file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n") else ""
            out.write(f"{gap}{route.key_name} {key.get_name()} {key.get_base64()}\n")
        log.debug("%s: recorded its host key in %s", name, file)
