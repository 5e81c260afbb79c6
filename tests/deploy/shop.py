"""A busy source, followed through whichever gateway a deployment has now."""

import threading
from contextlib import closing, suppress

import httpx

from tests.support.streams import Streams, wait_for, wait_until_same


class Deployment:
    """Stands where the other tests have a `Stack`."""

    def __init__(self):
        self.http = httpx.Client(timeout=60, trust_env=False)

    def move_to(self, address, key):
        self.http.base_url, self.http.headers["X-API-Key"] = f"http://{address}/api/v1", key
        self.env = {"HEADRACE_URL": f"http://{address}", "HEADRACE_API_KEY": key}

    def takes(self, key, address):
        with suppress(httpx.TransportError):
            return self.http.get(
                f"http://{address}/api/v1/connections", headers={"X-API-Key": key}
            ).is_success

    def close(self):
        self.http.close()


class Shop:
    """`with` changes the source five times a second. `sales` has no key, so a repeated change would show."""

    def __init__(self, source, target):
        self.source, self.target = source, target
        source.execute("""
            CREATE TABLE stock (id int PRIMARY KEY, sold int NOT NULL);
            CREATE TABLE sales (number int NOT NULL);
            INSERT INTO stock VALUES (0, 0), (1, 0), (2, 0)""")
        if source.engine == "postgres":
            source.execute("ALTER TABLE sales REPLICA IDENTITY FULL")
        self._sold, self._closed = 0, threading.Event()
        self._clerk = threading.Thread(target=self._sell)

    def __enter__(self):
        self._clerk.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._clerk.join()

    def follow(self, deployment):
        self.run = Streams(deployment).follow(self.source, self.target)
        self.wait_until_it_flows()

    def wait_until_it_flows(self):
        """Until a sale that has yet to be made is in the target."""
        sold = self._sold
        wait_for(self.run, lambda: self.target.value("SELECT sum(sold) FROM stock") > sold + 1, 180)

    def close_and_compare(self):
        self.__exit__()
        wait_until_same(self.run, self.source, self.target)
        assert self.target.value("SELECT count(*) FROM sales") == self._sold

    def _sell(self):
        with closing(self.source.connect()) as connection, connection.cursor() as cursor:
            while not self._closed.wait(0.2):
                cursor.execute("BEGIN")
                cursor.execute("INSERT INTO sales VALUES (%s)", [self._sold])
                cursor.execute("UPDATE stock SET sold = sold + 1 WHERE id = %s", [self._sold % 3])
                cursor.execute("COMMIT")
                self._sold += 1
