"""`@pytest.mark.routine("mysql-postgres")` names the cases that CI runs, and makes the others exhaustive."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    made = yield
    if isinstance(made, list) and made and (routine := made[0].get_closest_marker("routine")):
        cases = {case.callspec.id: case for case in made}
        if not routine.args or not cases.keys() >= set(routine.args):
            pytest.fail(f"The routine cases of {made[0].originalname} must be among {list(cases)}", False)
        for name in cases.keys() - set(routine.args):
            cases[name].add_marker(pytest.mark.exhaustive)
    return made
