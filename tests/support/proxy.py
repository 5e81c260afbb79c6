"""A TCP proxy on loopback that can hold back, slow, cut or swallow what passes."""

import copy
import socket
import threading
import time
from contextlib import contextmanager, suppress


class Proxy:
    """`database` is the given one as reached through the proxy: anything with a `host` and a `port`.

    With `pace`, each packet that carries rows takes so many seconds.
    """

    def __init__(self, database, pace=0):
        self._upstream, self._pace = (database.host, database.port), pace
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._budget, self._state = [], None, threading.Condition()
        self._silenced = set()
        self.is_holding = self._is_down = self._is_stalled = False
        self._delay = 0
        self.hindered = 0  # Bytes that were stalled, slowed or swallowed.
        self.database = copy.copy(database)
        self.port = self.database.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def hold_after(self, size):
        """Let so many more bytes through, then hold the connections that carry rows. New logins pass."""
        self._budget = size

    def release(self):
        with self._state:
            self._budget, self.is_holding, self._is_stalled = None, False, False
            self._state.notify_all()

    def cut(self):
        """Returns how many connections were open."""
        ends = list(self._sockets)
        _hang_up(*ends)
        return len(ends) // 2

    @contextmanager
    def down(self):
        """Cut the open connections, and each new one as it comes."""
        self._is_down = True
        try:
            yield self.cut()
        finally:
            self._is_down = False

    @contextmanager
    def stalled(self):
        """Nothing passes either way, and afterwards all of it does."""
        self._is_stalled = True
        try:
            yield
        finally:
            self.release()

    @contextmanager
    def slowed(self, seconds):
        """Every packet takes so long."""
        self._delay = seconds
        try:
            yield
        finally:
            self._delay = 0

    def silence(self, *, only_newest=False):
        """Drop all that the open connections carry, and tell neither end. New ones work."""
        self._silenced.update(self._sockets[-2 if only_newest else 0 :])

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self._silenced.clear()
        self.cut()
        self.release()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client:
            if self._is_down:
                return
            with socket.create_connection(self._upstream) as server:
                self._sockets += [client, server]
                answers = threading.Thread(target=self._pump, args=(server, client, False), daemon=True)
                answers.start()
                self._pump(client, server, True)
                answers.join()
                self._sockets.remove(client)
                self._sockets.remove(server)

    def _pump(self, origin, destination, from_client):
        with suppress(OSError):
            origin.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := origin.recv(1 << 16):
                self._hinder(data, from_client)
                if origin in self._silenced:
                    self.hindered += len(data)
                else:
                    destination.sendall(data)
        if origin not in self._silenced:
            self._wait_while(lambda: self._is_stalled)
            _hang_up(destination)

    def _hinder(self, data, from_client):
        if self._is_stalled or self._delay:
            self.hindered += len(data)
            time.sleep(self._delay)
            self._wait_while(lambda: self._is_stalled)
        if PAYLOAD.encode() in data:
            time.sleep(self._pace)
            if from_client:
                self._spend(len(data))

    def _spend(self, size):
        with self._state:
            if self._budget is not None:
                self._budget -= size
                self.is_holding = self._budget < 0
            self._wait_while(lambda: self.is_holding)

    def _wait_while(self, condition):
        with self._state:
            self._state.wait_for(lambda: not condition())


def _hang_up(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


PAYLOAD = "payload-" * 12  # Rows hold this, by which the proxy knows them.
