"""The order of a rollout: canaries one by one, then waves, within a limit of failures."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from threading import Thread
from typing import TypeVar

from edgekit.runtime.errors import EdgekitError

T = TypeVar("T")
R = TypeVar("R")

PARALLEL = 10


def in_parallel(
    items: Sequence[T], work: Callable[[T], R], parallel: int = PARALLEL
) -> list[R | EdgekitError]:
    """In order. One board's failure is a result, and does not stop the others."""

    def attempt(item: T) -> R | EdgekitError:
        try:
            return work(item)
        except EdgekitError as error:
            return error

    if len(items) == 1:
        return [attempt(items[0])]
    results: dict[int, R | EdgekitError] = {}
    pending = deque(enumerate(items))
    faults: list[BaseException] = []

    def worker() -> None:
        while not faults:
            try:
                index, item = pending.popleft()
            except IndexError:
                return
            try:
                results[index] = attempt(item)
            except BaseException as fault:
                faults.append(fault)

    # Daemons, so that Ctrl-C does not wait for an upload or an engine build: a board needs no
    # farewell, and is safe wherever its connection ends.
    threads = [Thread(target=worker, daemon=True) for _ in range(min(parallel, len(items)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(0.2)  # an endless wait would miss a Ctrl-C that another thread took
    finally:
        pending.clear()
    if faults:
        raise faults[0]
    return [results[index] for index in range(len(items))]


@dataclass(frozen=True)
class Policy:
    canary: int = 1  # boards of each kind that must pass before a wave starts
    max_failures: int = 0
    parallel: int = PARALLEL


def waves(
    items: Sequence[T], kind: Callable[[T], Hashable], passed: Callable[[T], bool], policy: Policy
) -> Iterator[list[T]]:
    """Finish each wave before asking for the next: a canary that did not pass is replaced."""
    proven: Counter[Hashable] = Counter()
    rest = []
    for item in items:
        if proven[kind(item)] < policy.canary:
            yield [item]
            proven[kind(item)] += passed(item)
        else:
            rest.append(item)
    for start in range(0, len(rest), policy.parallel):
        yield rest[start : start + policy.parallel]
