"""Progress of long loops, as log records: the caller's logging set-up decides what is shown."""

import logging
import time
from typing import Collection, Iterator, TypeVar

T = TypeVar("T")
FIRST_INTERVAL_S = 3.0
LONGEST_INTERVAL_S = 20.0

log = logging.getLogger(__name__)


def track(items: Collection[T], doing: str) -> Iterator[T]:
    """Yield the items, and say every few seconds how far the loop has come."""
    said, interval = time.monotonic(), FIRST_INTERVAL_S
    for done, item in enumerate(items):
        if time.monotonic() - said >= interval:
            log.info("  %s: %d of %d", doing, done, len(items))
            said, interval = time.monotonic(), min(1.5 * interval, LONGEST_INTERVAL_S)
        yield item
