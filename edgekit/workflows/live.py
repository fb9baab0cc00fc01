"""Asks a board's running service for its figures and pictures, through the SSH connection."""

import contextlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from edgekit.runtime.errors import EdgekitError
from edgekit.runtime.exchange import exchange
from edgekit.workflows.staging import agent_socket

Ask = Callable[[str], Any]  # a path of the agent's endpoint gives its JSON
_TIMEOUT_S = 20


class NotServing(EdgekitError):
    """The board answers, and no service runs on it."""


@contextlib.contextmanager
def serving(board: Any) -> Iterator[Ask]:
    with agent_socket(board) as connect:

        def ask(path: str) -> Any:
            try:
                with contextlib.closing(connect()) as stream:
                    stream.settimeout(_TIMEOUT_S)
                    status, body = exchange(stream, path)
            except OSError as error:
                raise EdgekitError(f"{board.name}: its service does not answer.") from error
            if status != 200:
                raise EdgekitError(f"{board.name}: {json.loads(body)['error']}")
            return json.loads(body)

        try:
            ask("/status")
        except EdgekitError as error:
            raise NotServing(
                f"No service runs on {board.name}. Start one with `edgekit deploy`."
            ) from error
        yield ask
