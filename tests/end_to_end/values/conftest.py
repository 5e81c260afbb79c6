"""The two ends of a route. See `routes.py` for the marks that choose their engines."""

from contextlib import nullcontext

import pytest

from tests.end_to_end.values.routes import server_setting


@pytest.fixture
def source(request, new_database):
    return new_database(request.param)


@pytest.fixture
def target(request, new_database):
    engine, _, way = request.param.partition("+")
    database = new_database(engine)
    with server_setting(database, "local_infile", int(way == "infile")) if way else nullcontext():
        yield database
