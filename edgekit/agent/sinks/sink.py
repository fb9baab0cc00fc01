"""What every kind of sink provides, and the message that it is given."""

import json
import ssl
from typing import Any, Dict, Optional, Sequence

from edgekit.runtime.answers import json_fields
from edgekit.runtime.errors import EdgekitError

TIMEOUT_S = 5.0


class Message:
    """A result on its way out. It becomes JSON once, in the thread of the first sink to need it."""

    __slots__ = ("_line", "fields", "size")

    def __init__(self, fields: Dict[str, Any]) -> None:
        self.fields = fields
        self._line: Optional[bytes] = None
        arrays = [fields["mask"]] if "mask" in fields else fields.get("outputs", {}).values()
        entries = len(fields.get("detections") or fields.get("classes") or ())
        self.size = 1000 + 700 * entries + sum(array.nbytes for array in arrays)  # in memory

    def line(self) -> bytes:
        if self._line is None:
            text = json.dumps(json_fields(self.fields), separators=(",", ":"), allow_nan=False)
            self._line = text.encode()
        return self._line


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
