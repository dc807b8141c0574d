"""redis-py's `Lock`, which releases and extends by scripts."""

from redis import Redis
from redis.exceptions import LockNotOwnedError
from support import PATIENCE, URL, expect, expect_error, race


def check(client: Redis) -> None:
    client.flushall()
    client.script_flush()
    first, second = client.lock("lock", timeout=1000), client.lock("lock", timeout=1000)
    expect((first.acquire(blocking=False), second.acquire(blocking=False)), (True, False))
    first.extend(1000)
    expect(1500 < client.ttl("lock") <= 2000, True)
    first.reacquire()
    expect(500 < client.ttl("lock") <= 1000, True)

    # A holder whose time ran out must not release its successor's lock.
    client.pexpire("lock", 1)
    expect(second.acquire(sleep=0.001, blocking_timeout=PATIENCE), True)
    expect_error(LockNotOwnedError, first.release)
    expect(second.owned(), True)
    second.release()
    expect(second.locked(), False)

    def add_under_lock() -> None:
        with client.lock("lock", timeout=PATIENCE, sleep=0.001, blocking_timeout=PATIENCE):
            client.set("guarded", int(client.get("guarded") or 0) + 1)

    race(200, add_under_lock)
    expect(client.get("guarded"), b"200")


for protocol in (2, 3):
    check(Redis.from_url(URL, protocol=protocol))
