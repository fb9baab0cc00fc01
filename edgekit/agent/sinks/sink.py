"""What every kind of sink provides, and the message that it is given."""

import json
import ssl
from typing import Any, Dict, Sequence, Union

from edgekit.runtime.answers import json_fields
from edgekit.runtime.errors import EdgekitError

TIMEOUT_S = 5.0
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


class Message:
    """A result on its way out. It becomes JSON once, for all sinks.

    A small one does so at once, because a queue of lines takes a tenth of the memory. One with
    arrays is left to the thread of the first sink that needs it.
    """

    __slots__ = ("_content", "board", "camera", "size")

    def __init__(self, fields: Dict[str, Any]) -> None:
        self.board, self.camera = fields["board"], fields["camera"]
        self._content: Union[bytes, Dict[str, Any]] = fields
        arrays = [fields["mask"]] if "mask" in fields else fields.get("outputs", {}).values()
        # What it takes in memory.
        self.size = 1000 + sum(array.nbytes for array in arrays) if arrays else len(self.line())

    def line(self) -> bytes:
        content = self._content
        if isinstance(content, dict):
            content = self._content = _ENCODER.encode(json_fields(content)).encode()
        return content


class Refused(EdgekitError):
    """The other side will never take these messages, so they are dropped."""


class Sink:
    """One thread uses it. After any error but `Refused` it is closed, opened and tried again."""

    target: str  # for people: no passwords
    batch = 1  # the most messages in one `send`

    def open(self) -> None:
        """Raises `InputError` if trying again cannot help."""

    def send(self, messages: Sequence[Message]) -> None:
        """Returns when the other side has them."""
        raise NotImplementedError

    def idle(self) -> None:
        """Called about once a second while there is nothing to send."""

    def close(self) -> None:
        """May be called when it is not open."""


def tls_context(settings: Dict[str, Any]) -> ssl.SSLContext:
    """It checks the server's certificate and name, against `ca` or else the system's."""
    context = ssl.create_default_context(cafile=settings.get("ca"))
    if settings.get("cert"):
        context.load_cert_chain(settings["cert"], settings.get("key"), password="")
    return context
