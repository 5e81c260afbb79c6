"""Fixtures for whole stacks, each a real `headrace up` process."""

from contextlib import ExitStack

import httpx
import psutil
import psycopg
import pytest

from headrace_cli.stack.background import BackgroundStack, isolated_environment

FAR_ZONE = "NZST-12NZDT,M9.5.0,M4.1.0/3"  # Shows up code that assumes UTC.
HASH_KEY = "the key of the shared stack"

_running = set()


class Stack(BackgroundStack):
    """A running stack. `http` has the API's base URL and key; `child` is the `headrace up` process."""

    def __init__(self, folder, **env):
        settings = {"HEADRACE_MAX_ACTIVE_STREAMS": "0"} | {name: str(value) for name, value in env.items()}
        super().__init__(folder, isolated_environment() | settings)
        self.dir = self.folder.path
        self._output_before_test = 0

    def __enter__(self):
        address = super().__enter__().address
        self.api_url, self.api_key, self.nats_url = address.api_url, address.api_key, address.nats_url
        self.http = httpx.Client(
            base_url=self.api_url, headers={"X-API-Key": self.api_key}, timeout=60, trust_env=False
        )
        _running.add(self)
        return self

    def __exit__(self, *_):
        if self in _running:
            _running.remove(self)
            self.http.close()
        super().__exit__()

    def stop(self):
        """Stop the stack before the test ends, so that another can start in its folder."""
        self.__exit__()

    @property
    def pids(self):
        """The current process of each part, by its name in `stack.json`."""
        return self.address.pids

    @property
    def store_url(self):
        return psutil.Process(self.pids["gateway"]).environ()["HEADRACE_DATABASE_URL"]

    def family(self, part):
        """A part's process, then those that run its tasks."""
        process = psutil.Process(self.pids[part])
        return [process, *process.children(recursive=True)]

    def tasks(self, role):
        """The processes that run a worker's tasks, or wait for one: the children of its fork server."""
        worker, *family = self.family(role)
        helpers = worker.children()
        return [process for process in family if process not in helpers]

    @property
    def output(self):
        """What the services have printed since this test began."""
        return self.log.read_bytes()[self._output_before_test :].decode(errors="replace")


def everything_in(store_url):
    with psycopg.connect(store_url) as store:
        tables = store.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'headrace'").fetchall()
        return str([store.execute(f'SELECT * FROM headrace."{name}"').fetchall() for (name,) in tables])


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """The shared stack, with no limit on active streams. Tests that kill things use `new_stack`."""
    roots = tmp_path_factory.getbasetemp()
    env = {"TZ": FAR_ZONE, "HEADRACE_FILE_ROOTS": roots, "HEADRACE_SECRET_HASH_KEY": HASH_KEY}
    with Stack(tmp_path_factory.mktemp("stack"), **env) as shared:
        yield shared


@pytest.fixture
def new_stack(tmp_path_factory):
    """Call for a stack of the test's own: `new_stack(HEADRACE_X="1")`, or `new_stack(stopped.dir)`."""
    with ExitStack() as cleanup:

        def start(folder=None, **env):
            env.setdefault("HEADRACE_FILE_ROOTS", tmp_path_factory.getbasetemp())
            return cleanup.enter_context(Stack(folder or tmp_path_factory.mktemp("stack"), **env))

        yield start


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    for running in _running:
        running._output_before_test = running.log.stat().st_size


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [
            (f"Output of the stack in {each.dir}", each.output[-20_000:]) for each in _running
        ]
    return report
