"""Keeps passwords out of logs, results and reports. Standard library only."""

import re

HIDDEN = "***"
_SECRET_KEY = r"(?:pass(?:word|wd|phrase)?|pwd?|token|secret|key|auth|sig(?:nature)?|credentials?)"
_PATTERNS = (
    # Up to the last @, because people paste passwords that hold @, / or # without escaping them.
    (re.compile(r"(\b[a-z][a-z0-9+.-]{0,20}://[^\s:/]*:)\S*@", re.I), rf"\1{HIDDEN}@"),
    (re.compile(r"(\b[a-z][a-z0-9+.-]{0,20}://)[^\s:/@]+@", re.I), rf"\1{HIDDEN}@"),
    # A query's parameters, and GStreamer's properties such as user-pw.
    (re.compile(rf"""({_SECRET_KEY}=)(?:"[^"]*"|'[^']*'|[^\s&]+)""", re.I), rf"\1{HIDDEN}"),
)


def redact(text: str) -> str:
    """The text without the passwords and tokens of any URL or pipeline in it."""
    for pattern, replacement in _PATTERNS:
        text = pattern.sub(replacement, text)
    return text
