"""A bounded queue and a thread for each sink, so that none of them can stall a frame."""

import contextlib
import logging
import threading
import time
from collections import deque
from typing import Any, Callable, Deque, Dict, List, Sequence

from edgekit.agent.retry import Backoff, describe_error
from edgekit.agent.sinks.function import Function
from edgekit.agent.sinks.jsonl import Jsonl
from edgekit.agent.sinks.mqtt import Mqtt
from edgekit.agent.sinks.sink import Message, Refused, Sink
from edgekit.agent.sinks.webhook import Webhook
from edgekit.runtime.errors import InputError
from edgekit.runtime.redact import redact

SINKS: Dict[str, Callable[[Dict[str, Any], str], Sink]] = {
    "jsonl": Jsonl,
    "mqtt": Mqtt,
    "webhook": Webhook,
    "python": Function,
}
MOST_MESSAGES = 1000
_MOST_BYTES = 8 << 20
_BATCH_BYTES = 1 << 20
_SLOW_ENCODING_S = 0.02
_QUIET_S = 60.0

log = logging.getLogger(__name__)


class Outbox:
    """When the queue is full the oldest message goes, and is counted."""

    def __init__(self, settings: Dict[str, Any], home: str, secrets: Sequence[str] = ()) -> None:
        self.kind = next((kind for kind in SINKS if kind in settings), "")
        if not self.kind:
            raise InputError(f"A sink must be one of {', '.join(SINKS)}.")
        try:
            self._sink = SINKS[self.kind](settings, home)
        except OSError as error:
            cause = describe_error(error)
            raise InputError(f"The {self.kind} sink's TLS files do not load: {cause}.") from error
        self.target, self._secrets = redact(self._sink.target, secrets), secrets
        self.state, self.error = "opening", ""
        self.sent = self.dropped = 0
        self._queue: Deque[Message] = deque()
        self._in_hand: List[Message] = []
        self._bytes = 0
        self._changed = threading.Condition(threading.Lock())
        self._closing = threading.Event()
        self._said = -_QUIET_S
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def put(self, message: Message) -> None:
        with self._changed:
            while self._queue and (
                len(self._queue) >= MOST_MESSAGES or self._bytes + message.size > _MOST_BYTES
            ):
                self._bytes -= self._queue.popleft().size
                self.dropped += 1
            self._queue.append(message)
            self._bytes += message.size
            self._changed.notify()

    def _fill_hand(self) -> None:
        with self._changed:
            if not self._queue and not self._closing.is_set():
                self._changed.wait(1)
            floor = self._bytes - _BATCH_BYTES
            while self._queue and len(self._in_hand) < self._sink.batch and self._bytes > floor:
                self._in_hand.append(self._queue.popleft())
                self._bytes -= self._in_hand[-1].size

    def _encode(self) -> None:
        began = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)
        for message in self._in_hand:
            message.line()
        # Encoding holds the interpreter's lock, so huge results get a fifth of the time at most.
        took_s = time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID) - began
        if took_s > _SLOW_ENCODING_S:
            self._closing.wait(4 * took_s)

    def _report(self, state: str, error: str) -> None:
        error = error and redact(error, self._secrets)
        if error and error != self.error and time.monotonic() - self._said > _QUIET_S:
            self._said = time.monotonic()
            log.warning("The %s sink (%s): %s", self.kind, self.target, error)
        self.state, self.error = state, error

    def _pass_on(self) -> None:
        if not self._in_hand:
            self._fill_hand()
            self._encode()
        if not self._in_hand:
            self._sink.idle()
            return
        try:
            self._sink.send(self._in_hand)
            self.sent += len(self._in_hand)
            self._report("ok", "")
        except Refused as error:
            with self._changed:
                self.dropped += len(self._in_hand)
            self._report("refusing", describe_error(error))
        self._in_hand = []

    def _run(self) -> None:
        backoff = Backoff()
        while True:
            try:
                self._sink.open()
                if not self._in_hand:
                    self._report("ok", "")
                while not self._closing.is_set() or self._queue or self._in_hand:
                    self._pass_on()
                    backoff.reset()
            except Exception as error:  # each library has its own kinds
                broken = isinstance(error, InputError)
                self._report("broken" if broken else "retrying", describe_error(error))
                backoff.fail()
            with contextlib.suppress(Exception):
                self._sink.close()
            if self._closing.wait(backoff.left_s()):
                return

    def close(self) -> None:
        """Ask it to deliver what it has, and then to end."""
        self._closing.set()
        with self._changed:
            self._changed.notify()

    def join(self, deadline: float) -> None:
        if self._thread.is_alive():
            self._thread.join(max(0, deadline - time.monotonic()))
        left = self.status()["queued"]
        if left:
            log.warning("The %s sink (%s) did not take %d results", self.kind, self.target, left)

    def status(self) -> Dict[str, Any]:
        keys = ("kind", "target", "state", "error", "sent", "dropped")
        queued = len(self._queue) + len(self._in_hand)
        return dict({key: getattr(self, key) for key in keys}, queued=queued)
