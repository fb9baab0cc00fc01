"""How to reach a board. `ssh -G` reads the configuration, so that edgekit goes where ssh goes."""

import getpass
import glob
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from edgekit.config.home import home
from edgekit.config.text import read_text
from edgekit.fleet.board import Board, variable
from edgekit.runtime.errors import EdgekitError, InputError

CONNECT_TIMEOUT_S = 15.0


@dataclass(frozen=True)
class Route:
    host: str
    port: int
    user: str
    identities: list[Path]
    identities_only: bool
    agent: str | None  # the SSH agent's socket
    known_hosts: list[Path]  # the user's files; a new key goes into the first
    global_known_hosts: list[Path]
    key_name: str  # what those files call the board
    accepts_new_keys: bool
    proxy: list[str] | None  # a command whose input and output lead to the board
    timeout_s: float


def own_key() -> Path:
    """The key that `edgekit add` installs on a board that took a password."""
    return home() / "id_ed25519"


def run_tool(*command: str, input: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=input, capture_output=True, text=True)
    except FileNotFoundError as error:
        raise EdgekitError(f"{command[0]} is missing. Install the OpenSSH client.") from error


def ssh_arguments(board: Board) -> list[str]:
    """The options that take a real `ssh` to the board, and then its name."""
    words = []
    if user := variable(board, "edgekit_user", "ansible_user", "ansible_ssh_user"):
        words += ["-l", str(user)]
    if port := variable(board, "ansible_port", "ansible_ssh_port"):
        words += ["-p", str(port)]
    if key := variable(board, "ansible_ssh_private_key_file", "ansible_private_key_file"):
        words += ["-i", os.path.expanduser(str(key))]
    for name in ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"):
        try:
            words += shlex.split(str(variable(board, name) or ""))
        except ValueError as error:
            raise InputError(f"{board.inventory}: {name} of {board.name}: {error}.") from error
    if board.ssh_config:
        words += ["-F", str(board.ssh_config)]
    return [*words, "--", str(variable(board, "ansible_host", "ansible_ssh_host") or board.name)]


def resolve(board: Board) -> Route:
    arguments = ssh_arguments(board)
    done = run_tool("ssh", "-G", "-T", *arguments)
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise InputError(f"{board.name}: ssh refuses its settings ({said}). Mend them.")
    pairs = [line.partition(" ")[::2] for line in done.stdout.splitlines()]
    options = {key: value for key, value in pairs if value != "none"}
    host, port, user = options["hostname"], int(options["port"]), options["user"]
    tokens = {"%": "%", "h": host, "p": str(port), "r": user, "n": arguments[-1]}
    tokens |= {"d": str(Path.home()), "u": getpass.getuser(), "i": str(os.getuid())}

    def expand(text: str) -> str:
        return re.sub("%(.)", lambda found: tokens.get(found[1], found[0]), text)

    def path(text: str) -> Path:
        return Path(os.path.expanduser(os.path.expandvars(expand(text))))

    def files(key: str) -> list[Path]:
        # ssh prints them with spaces between and no quotes, and a path can hold spaces too.
        return [path(name) for name in re.split(r" (?=[/~])", options.get(key, "")) if name]

    proxy = None
    if "proxyjump" in options:
        proxy = _jump(arguments, options["proxyjump"], host, port)
    elif "proxycommand" in options:
        proxy = ["/bin/sh", "-c", "exec " + expand(options["proxycommand"])]
    agent = dict(pairs).get("identityagent", "SSH_AUTH_SOCK")
    agent = os.environ.get(agent, "") if agent == "SSH_AUTH_SOCK" else agent
    return Route(
        host=host,
        port=port,
        user=user,
        identities=[path(value) for key, value in pairs if key == "identityfile"],
        identities_only=options.get("identitiesonly") == "yes",
        agent=None if agent in ("", "none") else str(path(agent)),
        known_hosts=files("userknownhostsfile"),
        global_known_hosts=files("globalknownhostsfile"),
        key_name=options.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        accepts_new_keys=options.get("stricthostkeychecking") in ("accept-new", "false", "no"),
        proxy=proxy,
        timeout_s=float(options.get("connecttimeout", 0)) or CONNECT_TIMEOUT_S,
    )


def _jump(arguments: list[str], hops: str, host: str, port: int) -> list[str]:
    """The command that ssh itself makes of ProxyJump."""
    command = ["ssh", "-o", "BatchMode=yes", "-W", f"[{host}]:{port}"]
    for flag, value in zip(arguments, arguments[1:]):  # noqa: B905, RUF007
        if flag == "-F":
            command += [flag, value]
    earlier, _, last = hops.rpartition(",")
    return command + (["-J", earlier] if earlier else []) + ["ssh://" + last.removeprefix("ssh://")]


def alias_patterns(config: Path | None) -> list[str]:
    """The words of the configuration's `Host` lines, but for those that match every name."""
    pending = (
        [config] if config else [Path("~/.ssh/config").expanduser(), Path("/etc/ssh/ssh_config")]
    )
    patterns: list[str] = []
    for path in pending:
        lines = read_text(path, 1 << 24) if path.is_file() else ""
        for key, rest in re.findall(r"^\s*(host|include)[\s=]+(.*)$", lines, re.I | re.M):
            words = [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', rest.partition("#")[0])]
            if key.lower() == "host":
                patterns += [word for word in words if word.strip("*?") and word[0] != "!"]
                continue
            base = Path("/etc/ssh" if path.is_relative_to("/etc/ssh") else "~/.ssh").expanduser()
            for word in words:
                found = map(Path, sorted(glob.glob(str(base / os.path.expanduser(word)))))
                pending.extend(file for file in found if file not in pending)
    return patterns
