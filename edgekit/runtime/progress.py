"""Progress of long loops, as log records: the caller's logging set-up decides what is shown."""

import logging
import time
from typing import Collection, Iterator, TypeVar

T = TypeVar("T")
INTERVAL_S = 3.0

log = logging.getLogger(__name__)


def track(items: Collection[T], doing: str) -> Iterator[T]:
    """Yield the items, and say every few seconds how far the loop has come."""
    said = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - said >= INTERVAL_S:
            log.info("  %s: %d of %d", doing, done, len(items))
            said = time.monotonic()
        yield item
