"""django-cacheops, whose scripts work out for themselves which keys to read and delete."""

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from support import URL, expect

settings.configure(
    INSTALLED_APPS=["django.contrib.contenttypes", "django.contrib.auth", "cacheops"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    CACHEOPS_REDIS=URL,
    CACHEOPS={"auth.user": {"ops": "all", "timeout": 3600}},
)
django.setup()
call_command("migrate", verbosity=0)

# These can be imported only once Django is set up.
from cacheops import invalidate_model
from django.contrib.auth.models import User


def check(family: str, expected: list[str], queries: int) -> None:
    with CaptureQueriesContext(connection) as captured:
        names = sorted(user.username for user in User.objects.filter(last_name=family))
    expect((names, len(captured)), (expected, queries))


ann = User.objects.create(username="ann", last_name="Ash")
User.objects.create(username="bob", last_name="Birch")
for count in (1, 0):
    check("Ash", ["ann"], queries=count)
    check("Birch", ["bob"], queries=count)

# A write drops the queries that it could change, and no others.
User.objects.create(username="amy", last_name="Ash")
check("Ash", ["amy", "ann"], queries=1)
check("Birch", ["bob"], queries=0)

ann.last_name = "Birch"
ann.save()
check("Ash", ["amy"], queries=1)
check("Birch", ["ann", "bob"], queries=1)

ann.delete()
check("Ash", ["amy"], queries=0)
check("Birch", ["bob"], queries=1)

invalidate_model(User)
check("Ash", ["amy"], queries=1)
