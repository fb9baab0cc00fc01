"""Keeps passwords out of logs, results and reports. Standard library only."""

import re
from typing import Iterable

HIDDEN = "***"
_SHORTEST_SECRET = 4  # hiding every "1" would garble the text and protect nothing
_SECRET_KEY = r"(?:pass(?:word|wd|phrase)?|pwd?|token|secret|key|auth|sig(?:nature)?|credentials?)"
_PATTERNS = (
    # Up to the last @, because people paste passwords that hold @, / or # without escaping them.
    (re.compile(r"(\b[a-z][a-z0-9+.-]{0,20}://[^\s:/]*:)\S*@", re.I), rf"\1{HIDDEN}@"),
    (re.compile(r"(\b[a-z][a-z0-9+.-]{0,20}://)[^\s:/@]+@", re.I), rf"\1{HIDDEN}@"),
    # A query's parameters, and GStreamer's properties such as user-pw.
    (re.compile(rf"""({_SECRET_KEY}=)(?:"[^"]*"|'[^']*'|[^\s&]+)""", re.I), rf"\1{HIDDEN}"),
)


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without `secrets`, or the passwords and tokens of any URL or pipeline in it."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    for pattern, replacement in _PATTERNS:
        text = pattern.sub(replacement, text)
    return text
