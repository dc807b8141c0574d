"""redis-py's client-side cache."""

from collections.abc import Callable

from redis import Redis
from redis.cache import CacheConfig
from support import URL, expect, wait_until

reader = Redis.from_url(URL, protocol=3, cache_config=CacheConfig(), decode_responses=True)
writer = Redis.from_url(URL)


def lookups() -> int:
    stats = writer.info("stats")
    return int(stats["keyspace_hits"] + stats["keyspace_misses"])


def await_copy(read: Callable[[], object], expected: object) -> None:
    """The value arrives from the server, and is from then on served without it."""
    before = lookups()
    wait_until(f"the reader sees {expected!r}", lambda: read() == expected)
    fetched = lookups()
    expect(fetched > before, True)
    expect([read() for _ in range(100)], [expected] * 100)
    expect(lookups(), fetched)


for value in ("old", "new", "newer"):
    writer.set("k", value)
    await_copy(lambda: reader.get("k"), value)
writer.eval("return redis.call('set', 'k', 'scripted')", 0)
await_copy(lambda: reader.get("k"), "scripted")

for value in ("old", "new"):
    writer.hset("h", "field", value)
    await_copy(lambda: reader.hgetall("h"), {"field": value})

removals: dict[str, Callable[[], object]] = {
    "deleted": lambda: writer.delete("deleted"),
    "flushed": writer.flushall,
}
for key, remove in removals.items():
    writer.set(key, "v")
    await_copy(lambda: reader.get(key), "v")
    remove()
    wait_until(f"the {key} key is gone", lambda: reader.get(key) is None)

# The copy is made after the last write, so only the expiry itself can be what drops it.
writer.set("expired", "v", px=2000)
reader.get("expired")
wait_until("the expired key is gone", lambda: reader.get("expired") is None)
