"""Opens an SSH connection with fabric, on the route that ssh would take."""

import contextlib
import functools
import logging
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fabric
import paramiko
from paramiko.agent import AgentSSH

from edgekit.fleet.board import Board, OfflineError, variable
from edgekit.fleet.hostkeys import Consent, KnownKey, check_host_key, known_keys
from edgekit.fleet.sshconfig import Route, own_key, resolve, run_tool
from edgekit.runtime.errors import EdgekitError, InputError

LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)
_HANDSHAKE_S = 60.0  # a small board under load is slow to answer
_FEWEST_TRIES = 3  # that a server allows before it hangs up; sshd's default is six
# The key comes on standard input. The file's last line may lack its newline.
_APPEND_KEY = (
    "sh -c 'umask 077 && read -r key && cd && mkdir -p .ssh && file=.ssh/authorized_keys && "
    'touch $file && { grep -qxF "$key" $file || '
    '{ { [ -z "$(tail -c1 $file)" ] || echo; echo "$key"; } >> $file && sync $file; }; }\''
)

# paramiko logs a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class LoginError(EdgekitError):
    """The board answers, and takes none of the keys."""


class _Agent(AgentSSH):
    """paramiko's own agent knows only SSH_AUTH_SOCK, and not IdentityAgent."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


@functools.lru_cache(64)
def _read_key(path: Path, changed_ns: int) -> paramiko.PKey:
    return paramiko.PKey.from_path(path)


def _offer(method: Callable[..., object], *credentials: object) -> None:
    """A refusal is no error. paramiko raises the same class when the board has gone silent."""
    try:
        method(*credentials)
    except paramiko.SSHException as error:
        if str(error).startswith("Authentication timeout"):
            raise TimeoutError("it went silent during the login") from error


class _Login:
    """paramiko's `auth_strategy`. The host key is checked before any secret is offered."""

    def __init__(
        self,
        board: Board,
        route: Route,
        consent: Consent | None,
        ask_password: Callable[[], str] | None,
    ) -> None:
        self._board, self._route = board, route
        self._consent, self._ask_password = consent, ask_password
        self._unusable: list[str] = []
        self.known: list[KnownKey] = known_keys(route)
        self.key: paramiko.PKey | None = None  # the one that got in

    def authenticate(self, transport: paramiko.Transport) -> None:
        name, route = self._board.name, self._route
        check_host_key(name, route, self.known, transport.get_remote_server_key(), self._consent)
        _offer(transport.auth_none, route.user)
        tries = 0
        with contextlib.closing(self._keys()) as keys:  # type: ignore[type-var]
            for key in keys:
                if transport.is_authenticated() or not transport.is_active():
                    break
                _offer(transport.auth_publickey, route.user, key)
                tries, self.key = tries + 1, key if transport.is_authenticated() else None
        if not transport.is_active() and tries < _FEWEST_TRIES:
            raise EOFError("it hung up during the login")
        is_waiting = transport.is_active() and not transport.is_authenticated()
        if is_waiting and (password := self._password()):
            if not transport.is_active():
                raise EOFError("it hung up before the password came")
            _offer(transport.auth_password, route.user, password)
            if not transport.is_authenticated():
                raise LoginError(f"{name}: the password of {route.user} was refused. Check it.")
        if not transport.is_authenticated():
            raise LoginError(
                f"{name}: the login as {route.user} was refused. {''.join(self._unusable)}Check "
                f"the user, or install a key with: edgekit add NAME {route.user}@{route.host}:"
                f"{route.port}"
            )

    def _password(self) -> str:
        """One that is in a vault serves Ansible alone, and must not keep `add` from asking."""
        try:
            stored = variable(self._board, "ansible_password", "ansible_ssh_pass")
        except InputError:
            self._unusable.append("Only Ansible can read the inventory's password. ")
            stored = None
        return str(stored or (self._ask_password() if self._ask_password else ""))

    def _keys(self) -> Iterator[paramiko.PKey]:
        """Named keys go first: a server hangs up after six tries, and an agent can hold more."""
        files: list[paramiko.PKey] = []
        listed = ""
        for path in [*self._route.identities, own_key()]:
            for public in (Path(f"{path}.pub"), path if path.suffix == ".pub" else None):
                listed += public.read_text(errors="replace") if public and public.is_file() else ""
            if path.is_file() and path.suffix != ".pub":
                try:
                    files.append(_read_key(path, path.stat().st_mtime_ns))
                except Exception:  # each layer of the key's format raises its own kind
                    self._unusable.append(f"{path} is locked or unreadable; try `ssh-add`. ")
        yield from dict.fromkeys(files)
        if not self._route.agent:
            return
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(self._route.agent)
                held = [key for key in _Agent(connection).get_keys() if key not in files]
            except LINK_ERRORS:
                return
            yield from (key for key in held if key.get_base64() in listed)
            if not self._route.identities_only:
                yield from (key for key in held if key.get_base64() not in listed)


def _transport(known: list[KnownKey], sock: Any, **options: Any) -> paramiko.Transport:
    """Ask for a kind of host key that is on record; another kind would look like a changed key."""
    transport = paramiko.Transport(sock, **options)
    kinds = {entry.kind for entry in known if not entry.revoked}
    security = transport.get_security_options()
    security.key_types = sorted(
        security.key_types, key=lambda kind: ("ssh-rsa" if "rsa" in kind else kind) not in kinds
    )
    # One pass over the data in OpenSSL, where the default takes a cipher and a hash.
    security.ciphers = sorted(security.ciphers, key=lambda cipher: "gcm" not in cipher)
    return transport


@contextlib.contextmanager
def _socket(route: Route) -> Iterator[tuple[socket.socket, Callable[[], str]]]:
    """The way to the board's sshd, and a function that tells what a proxy had to say."""
    if not route.proxy:
        with socket.create_connection((route.host, route.port), route.timeout_s) as direct:
            direct.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield direct, str
        return
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile("w+", errors="replace") as errors:
        with theirs:
            end = theirs.fileno()
            proxy = subprocess.Popen(route.proxy, stdin=end, stdout=end, stderr=errors)

        def said() -> str:
            errors.seek(0)
            return " ".join(errors.read(1000).split())

        try:
            yield ours, said
        finally:
            proxy.kill()
            proxy.wait()


@contextlib.contextmanager
def connect(
    board: Board, consent: Consent | None = None, ask_password: Callable[[], str] | None = None
) -> Iterator[fabric.Connection]:
    route = resolve(board)
    login = _Login(board, route, consent, ask_password)
    said: Callable[[], str] = str
    with contextlib.ExitStack() as stack:
        try:
            sock, said = stack.enter_context(_socket(route))
            connection = fabric.Connection(
                route.host,
                route.user,
                route.port,
                config=fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()),
                connect_timeout=int(_HANDSHAKE_S),
                connect_kwargs={
                    "sock": sock,
                    "auth_strategy": login,
                    "transport_factory": functools.partial(_transport, login.known),
                    "banner_timeout": route.timeout_s,
                    "auth_timeout": _HANDSHAKE_S,
                },
            )
            stack.callback(connection.client.close)
            connection.open()
        except LINK_ERRORS as error:
            cause = said() or getattr(error, "strerror", None) or str(error) or "it hung up"
            raise OfflineError(
                f"{board.name}: cannot reach {route.host} on port {route.port} ({cause}). "
                "Check that the board is on, on the network, and runs sshd."
            ) from error
        yield connection


def took_own_key(connection: fabric.Connection) -> bool:
    key, path = connection.connect_kwargs["auth_strategy"].key, own_key()
    return bool(key and path.is_file() and key == _read_key(path, path.stat().st_mtime_ns))


def install_own_key(name: str, connection: fabric.Connection) -> None:
    """Let edgekit's own key in from now on. It is made when it is first needed."""
    if not own_key().exists():
        own_key().parent.mkdir(parents=True, exist_ok=True)
        run_tool(
            "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "edgekit", "-f", str(own_key())
        )
    key = paramiko.PKey.from_path(own_key())
    try:
        stdin, stdout, stderr = connection.client.exec_command(_APPEND_KEY, timeout=_HANDSHAKE_S)
        stdin.write(f"{key.get_name()} {key.get_base64()} edgekit\n")
        stdin.close()
        said = stderr.read(2000).decode(errors="replace").strip()
        failed = stdout.channel.recv_exit_status()
    except LINK_ERRORS as error:
        raise OfflineError(f"{name}: the connection was lost. Try again.") from error
    if failed:
        raise EdgekitError(f"{name}: cannot add to ~/.ssh/authorized_keys ({said!r}). Mend that.")
