"""HEADRACE_DATABASE_URL as users type it. Nothing here connects."""

import traceback

import pytest

from headrace.errors import Refused
from headrace.settings import Settings
from headrace.store import Store

SECRET = "hunter"


def store_at(url):
    return Store(Settings(database_url=url, nats_url="unused"))


@pytest.mark.parametrize("password", ["{}/2", "{}?2", "{}#2", "2@{}", "2/{}", "2?{}", "2#{}", "[{}]"])
def test_a_password_that_is_not_encoded_is_refused_and_not_quoted(password):
    with pytest.raises(Refused, match="percent-encode") as refusal:
        store_at(f"postgresql://me:{password.format(SECRET)}@127.0.0.1/store")

    assert SECRET not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("url", ["127.0.0.1:5432", "mysql://127.0.0.1/store", "host=127.0.0.1 user=me"])
def test_another_kind_of_address_is_refused_rather_than_waited_for(url):
    with pytest.raises(Refused, match="HEADRACE_DATABASE_URL"):
        store_at(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://me:a%40b%2F:c,d@127.0.0.1/store?sslmode=require",
        "postgresql://me@[::1]:5432,127.0.0.1:5433/store?target_session_attrs=primary",
        "postgresql://me@%2Frun%2Fpostgresql/store",
        "postgresql:///store?host=/run/postgresql&user=me@shop",
    ],
)
def test_the_forms_that_postgresql_knows_reach_the_driver_as_they_are(url):
    assert store_at(url)._dial.args == (url,)
