"""redis-py's parsing of replies, in both protocols, on a server whose password is `secret`."""

from redis import Redis
from support import URL, expect

for protocol in (2, 3):
    client = Redis.from_url(
        f"{URL}/2", protocol=protocol, password="secret", client_name=f"py{protocol}", decode_responses=True
    )
    client.flushall()
    client.set("k", "v", ex=100)
    client.zadd("z", {"m": 1.5})
    client.hset("h", mapping={"a": 1})
    *replies, [scored] = client.pipeline().incr("n").get("k").hgetall("h").zrange("z", 0, -1, withscores=True).execute()
    expect((replies, tuple(scored)), ([1, "v", {"a": "1"}], ("m", 1.5)))
    expect(sorted(client.scan_iter()), ["h", "k", "n", "z"])
    expect((client.info()["db2"]["keys"], client.memory_stats()["keys.count"]), (4, 4))
    expect([other["name"] for other in client.client_list()].count(f"py{protocol}"), 1)
    expect(client.config_get("maxmemory-policy"), {"maxmemory-policy": "noeviction"})
    expect(client.command()["mset"]["step_count"], 2)
