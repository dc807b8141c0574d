"""Celery's result backend. The broker is in memory, as Redis's needs blocking commands."""

import threading

from celery import Celery, chord, group
from celery.contrib.testing.worker import start_worker
from redis import Redis
from support import PATIENCE, URL, expect, expect_error, wait_until

app = Celery(broker="memory://", backend=URL)
app.conf.broker_transport_options = {"polling_interval": 0.01}
client = Redis.from_url(URL)
may_finish = threading.Event()


@app.task
def add(left: int, right: int) -> int:
    return left + right


@app.task
def join(numbers: list[int]) -> str:
    return " ".join(map(str, numbers))


@app.task
def fail() -> None:
    raise KeyError("on purpose")


@app.task
def held() -> str:
    may_finish.wait(PATIENCE)
    return "published"


with start_worker(app, perform_ping_check=False, shutdown_timeout=PATIENCE):
    # Celery reads the key as it starts to wait. This task ends only later, so its result must come as a message.
    result = held.delay()
    key = app.backend.get_key_for_task(result.id)
    wait_until("Celery subscribes", lambda: client.pubsub_numsub(key) == [(key, 1)])
    messages: list[dict[str, object]] = []
    expect(result.get(timeout=PATIENCE, on_interval=may_finish.set, on_message=messages.append), "published")
    expect([message["result"] for message in messages], ["published"])
    expect(client.ttl(key) > 0, True)
    result.forget()
    expect(client.exists(key), 0)

    expect_error(KeyError, lambda: fail.delay().get(timeout=PATIENCE))
    expect((add.s(1, 2) | add.s(3))().get(timeout=PATIENCE), 6)
    expect(group(add.s(n, n) for n in range(20))().get(timeout=PATIENCE), list(range(0, 40, 2)))
    expect(chord(add.s(n, n) for n in range(5))(join.s()).get(timeout=PATIENCE), "0 2 4 6 8")
