"""The three strategies of `limits`."""

from limits import RateLimitItemPerDay
from limits.storage import RedisStorage
from limits.strategies import FixedWindowRateLimiter, MovingWindowRateLimiter, SlidingWindowCounterRateLimiter
from redis import Redis
from support import URL, expect, race

storage, client, limit = RedisStorage(URL), Redis.from_url(URL), RateLimitItemPerDay(50)

for strategy in (FixedWindowRateLimiter, MovingWindowRateLimiter, SlidingWindowCounterRateLimiter):
    print(strategy.__name__)
    limiter = strategy(storage)
    expect(sum(race(200, lambda: limiter.hit(limit, "busy"))), 50)
    expect((limiter.test(limit, "busy"), limiter.get_window_stats(limit, "busy").remaining), (False, 0))
    expect(limiter.hit(limit, "quiet", cost=20), True)
    expect(limiter.get_window_stats(limit, "quiet").remaining, 30)
    # A counter with no TTL would lock its user out for good.
    expect([client.ttl(key) > 0 for key in client.keys()], [True, True])
    limiter.clear(limit, "busy")
    expect(limiter.hit(limit, "busy"), True)
    expect((storage.reset(), client.dbsize()), (2, 0))
