"""django-redis. Its `incr` falls back from a script to GET and SET, which loses increments."""

from django.conf import settings
from django.core.cache import cache
from support import PATIENCE, URL, expect, expect_error, race

settings.configure(CACHES={"default": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": f"{URL}/1"}})

cache.set("count", 0, timeout=3600)
counts = race(2000, lambda: cache.incr("count"))
expect(cache.get("count"), 2000)
expect(sorted(counts), list(range(1, 2001)))
expect(3000 < cache.ttl("count") <= 3600, True)
expect_error(ValueError, lambda: cache.incr("absent"))


def add_under_lock() -> None:
    with cache.lock("lock", timeout=PATIENCE, sleep=0.001, blocking_timeout=PATIENCE):
        cache.set("guarded", cache.get("guarded", 0) + 1)


race(200, add_under_lock)
expect(cache.get("guarded"), 200)
expect(cache.has_key("lock"), False)
