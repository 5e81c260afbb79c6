"""A stream that runs through a proxy at each end, and ways to hold it at a known point."""

from contextlib import closing, contextmanager

from tests.support.oracle import assert_same_values
from tests.support.proxy import Proxy
from tests.support.streams import following, wait_for
from tests.support.tables import numbered

_WAITING = {
    "postgres": """
        SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'
    """,
    "mysql": """
        SELECT processlist_id FROM performance_schema.threads WHERE processlist_db = DATABASE() AND (
            processlist_state = 'Waiting for table metadata lock'
            OR thread_id IN (SELECT requesting_thread_id FROM performance_schema.data_lock_waits))""",
}


def make_tables(source, rows):
    """In `keyless`, a change that is applied twice shows."""
    numbered(source, "a", rows)
    numbered(source, "keyless", rows, key=False)
    source.execute("ALTER TABLE a ADD n int NOT NULL DEFAULT 0; CREATE INDEX by_n ON a (n)")
    if source.engine == "postgres":
        source.execute("ALTER TABLE keyless REPLICA IDENTITY FULL")


def take_turn(source):
    """One transaction on both tables. Returns the count that row 1 then has."""
    source.execute("""
        BEGIN;
        INSERT INTO keyless VALUES (0, 'again');
        UPDATE a SET n = n + 1 WHERE id <= 100;
        INSERT INTO keyless VALUES (0, 'again');
        COMMIT
    """)
    return source.value("SELECT n FROM a WHERE id = 1")


def assert_keeps_up(run, source, target):
    """A further transaction arrives, and with it the target is equal."""
    turn = take_turn(source)
    wait_for(following(run), lambda: target.value("SELECT n FROM a WHERE id = 1") == turn)
    assert_same_values(source, target)


class Followed:
    def __init__(self, streams, source, target, cleanup, rows=100):
        self._streams, self.source, self.target = streams, source, target
        make_tables(source, rows)
        self.source_proxy = cleanup.enter_context(closing(Proxy(source)))
        self.target_proxy = cleanup.enter_context(closing(Proxy(target)))
        self.run = None

    def start(self, **options):
        ends = self.source_proxy.database, self.target_proxy.database
        self.run = self._streams.start(self._streams.configure(*ends, **options))
        return self

    def follow(self, **options):
        following(self.start(**options).run)
        return self

    def wait_for(self, condition):
        return wait_for(self.run, condition)

    def assert_keeps_up(self):
        assert_keeps_up(self.run, self.source, self.target)

    def waiting(self):
        """The IDs of the target's connections that wait for a lock."""
        return set(self.target.admin.column(_WAITING[self.target.engine]))

    @contextmanager
    def locking(self, statement):
        """Hold the locks that a statement takes in the target."""
        with closing(self.target.connect()) as connection, connection.cursor() as cursor:
            cursor.execute("BEGIN")
            cursor.execute(statement)
            yield

    @contextmanager
    def half_applied(self):
        """The writer is stuck within a transaction, of which the target shows nothing."""
        before = self.target.value("SELECT count(*) FROM keyless")
        with self.locking("SELECT id FROM a WHERE id = 50 FOR UPDATE"):
            take_turn(self.source)
            self.wait_for(self.waiting)
            yield
            assert self.target.value("SELECT count(*) FROM keyless") == before
