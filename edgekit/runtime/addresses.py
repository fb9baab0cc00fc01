"""How cameras, sinks and the metrics port are written. The host checks what the board will read."""

import ipaddress
import re
import string
from typing import Any, Callable, Dict, NamedTuple, Optional, Tuple
from urllib.parse import quote, unquote, urlsplit

from edgekit.runtime.errors import InputError
from edgekit.runtime.redact import redact

SOURCE_FORMS = (
    "/dev/video0, csi:0, rtsp://HOST/PATH, http://HOST/PATH, gst:PIPELINE, a video file "
    "or a folder of images"
)


class Url(NamedTuple):
    scheme: str
    user: Optional[str]
    password: Optional[str]
    host: str
    port: Optional[int]
    path: str  # with its query, in ASCII

    def text(self, login: bool = False) -> str:
        place = f"[{self.host}]" if ":" in self.host else self.host
        place += f":{self.port}" if self.port else ""
        if login and self.user is not None:
            place = f"{quote(self.user, safe='')}:{quote(self.password or '', safe='')}@{place}"
        return f"{self.scheme}://{place}{self.path}"


class SourceSpec(NamedTuple):
    kind: str  # v4l2 | csi | rtsp | http | gst | path
    location: str
    options: Dict[str, Any]


def parse_url(text: str) -> Url:
    """A password may hold @, / or # as they are; anything else unusual is percent-encoded."""
    scheme, _, rest = text.partition("://")
    login, _, place = rest.rpartition("@")
    if re.match(r"(\[[^]]*\]|[^:]*)((:\d+)?/|\?|:\d+\?\w+=)", login):
        login, place = "", rest  # that @ belongs to the path or the query
    try:
        parts = urlsplit("//" + place, allow_fragments=False)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or re.search(r"[\s\0-\x1f]", text):
        # Redaction cannot tell where a password ends in something that is not a URL.
        raise InputError(
            f"A {scheme[:10]} URL is not of the form {scheme[:10]}://[USER:PASSWORD@]HOST[:PORT]"
            "/PATH. Check its host and port, and write any space as %20."
        )
    user, colon, password = login.partition(":")
    return Url(
        scheme.lower(),
        unquote(user) if login else None,
        unquote(password) if colon else None,
        host,
        port,
        quote(parts.path + ("?" + parts.query if parts.query else ""), safe=string.punctuation),
    )


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def _size(text: str) -> Tuple[int, int]:
    width, height = text.lower().split("x")
    return int(_positive(width)), int(_positive(height))


def _matching(pattern: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(text)
        return text

    return check


# Each option's reader, an example, and the kinds of source that take it.
_OPTIONS: Dict[str, Tuple[Callable[[str], Any], str, Tuple[str, ...]]] = {
    "size": (_size, "1280x720", ("v4l2", "csi")),
    "fps": (_positive, "30", ("v4l2", "csi", "path")),
    "format": (_matching("[A-Z0-9]{4}"), "MJPG", ("v4l2",)),
    "decoder": (_matching("hardware|software"), "software", ("rtsp",)),
    "transport": (_matching("tcp|udp"), "udp", ("rtsp",)),
    "timeout": (_positive, "5", ("v4l2", "csi", "rtsp", "http", "gst")),
}
_KINDS = (
    ("v4l2", r"/dev/"),
    ("csi", r"csi:"),
    ("gst", r"gst:"),
    ("rtsp", r"(?i)rtsps?://"),
    ("http", r"(?i)https?://"),
)


def split_options(text: str) -> Tuple[str, str]:
    """A source without its trailing ``#key=value,key=value``, and that part."""
    match = re.search(r"#\w+=[\w.-]*(,\w+=[\w.-]*)*$", text)
    return (text[: match.start()], match.group()) if match else (text, "")


def parse_source(text: str) -> SourceSpec:
    location, tail = split_options(text.strip())
    kind = next((kind for kind, start in _KINDS if re.match(start, location)), "path")
    if location.startswith("/dev/shm/"):
        kind = "path"
    if kind in ("csi", "gst"):
        location = location[4:].strip()
    if kind in ("rtsp", "http"):
        parse_url(location)
    foreign = kind == "path" and re.match(r"\w+://", location)
    if not location or foreign or (kind == "csi" and not location.isdigit()):
        raise InputError(f"{redact(text)!r} is not a source. Use {SOURCE_FORMS}.")
    known = {key: f"{key}={entry[1]}" for key, entry in _OPTIONS.items() if kind in entry[2]}
    options = {}
    for key, _, value in (pair.partition("=") for pair in tail[1:].split(",") if pair):
        try:
            if key not in known:
                raise ValueError(key)
            options[key] = _OPTIONS[key][0](value)
        except ValueError:
            raise InputError(
                f"{redact(location)}: {redact(key + '=' + value)} is not an option of this source. "
                f"It takes, for example, #{','.join(known.values())}."
            ) from None
    return SourceSpec(kind, location, options)


def parse_listener(address: Any, token: Optional[str]) -> Tuple[str, int]:
    """The IP address and port of the metrics endpoint. Off loopback it needs a token."""
    host, _, port = str(address).rpartition(":")
    host = "127.0.0.1" if host in ("", "localhost") else host.strip("[]")
    try:
        loopback = ipaddress.ip_address(host).is_loopback
        if not 0 < int(port) < 65536:
            raise ValueError(port)
    except ValueError:
        raise InputError(
            f"metrics.address cannot be {address}. Write an IP address and a port, "
            "such as 0.0.0.0:9109."
        ) from None
    if not loopback and not token:
        raise InputError(
            f"metrics.address {address} can be reached from other machines, so it needs a token. "
            "Add metrics.token: ${METRICS_TOKEN}, or use 127.0.0.1."
        )
    return host, int(port)
