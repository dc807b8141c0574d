"""What the programs share. Each takes a port on the loopback address, and fails by raising."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

URL = f"redis://127.0.0.1:{int(sys.argv[1])}"
# Less than the test allows the whole program, so that a wait that fails can say what for.
PATIENCE = 30
THREADS = 8


def expect(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


def expect_error(kind: type[Exception], action: Callable[[], object]) -> None:
    try:
        outcome = action()
    except kind:
        return
    raise AssertionError(f"expected {kind.__name__}, got {outcome!r}")


def wait_until(what: str, is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not is_done():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited in vain until {what}")
        time.sleep(0.01)


def race(times: int, action: Callable[[], T]) -> list[T]:
    """Shares `times` calls among the threads."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda _: action(), range(times)))
