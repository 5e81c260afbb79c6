"""The command's client for the HTTP API."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import httpx

from headrace_cli.errors import CommandError
from headrace_cli.ports import LOOPBACK

Json = dict[str, Any]

_BASE_PATH = "/api/v1"


class Unavailable(CommandError):
    """The API cannot answer now, and may again soon."""


class Refused(CommandError):
    """The API turned a request down."""

    def __init__(self, problem: str, *, remedy: str = "", status: int) -> None:
        super().__init__(problem, remedy=remedy)
        self.status = status


class Api:
    """One stack's API. `with` closes the connection."""

    def __init__(self, url: str, key: str, locate: Callable[[], tuple[str, str]] | None = None) -> None:
        """`locate` gives the URL and the key anew, of a stack that may move."""
        self._locate = locate
        self._connect(url, key)

    def _connect(self, url: str, key: str) -> None:
        try:
            address = httpx.URL(url.rstrip("/").removesuffix(_BASE_PATH) + _BASE_PATH)
            self._http = httpx.Client(
                base_url=address,
                headers={"X-API-Key": key},
                timeout=httpx.Timeout(120, connect=10),
                # A proxy from the environment must not see the local stack's traffic.
                trust_env=address.host != LOOPBACK,
            )
        except (httpx.InvalidURL, UnicodeError):
            raise CommandError(
                "The API's URL or key is malformed.", remedy="Check HEADRACE_URL and HEADRACE_API_KEY."
            ) from None
        if address.scheme not in ("http", "https"):
            raise CommandError(
                "HEADRACE_URL is not an HTTP URL.", remedy="Start it with http:// or https://."
            )
        self.url = str(address.copy_with(userinfo=b""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, **params: str | int) -> Any:
        """Return the JSON at a path."""
        return self._send("GET", path, params=params)

    def post(self, path: str, body: Json | None = None, **params: str | int) -> Any:
        """Post, and return the answer's JSON if it has any."""
        return self._send("POST", path, json=body, params=params)

    def put(self, path: str, body: Json) -> Any:
        """Replace the object at a path."""
        return self._send("PUT", path, json=body)

    def patch(self, path: str, body: Json) -> Any:
        """Change fields of the object at a path."""
        return self._send("PATCH", path, json=body)

    def lines(self, path: str) -> Iterator[str]:
        """Yield the lines of the server-sent events at a path."""
        try:
            with self._http.stream("GET", path) as response:
                if not response.is_success:
                    response.read()
                    self._body(response)
                yield from response.iter_lines()
        except httpx.TransportError as error:
            raise self._silence(error) from error

    def delete(self, path: str) -> None:
        """Delete the object at a path."""
        self._send("DELETE", path, headers={"X-Confirm-Delete": "true"})

    def relocate(self) -> None:
        """Look for the stack again, after it has not answered."""
        if self._locate:
            address = self._locate()
            self._http.close()
            self._connect(*address)

    def is_ready(self) -> bool:
        """Tell whether every service is up."""
        try:
            self.get("/ready")
            status = self.get("/services/status")
        except Unavailable:
            return False
        return all(status["processes"].values())

    def _send(self, method: str, path: str, **request: Any) -> Any:
        try:
            response = self._http.request(method, path, **request)
        except httpx.TransportError as error:
            raise self._silence(error) from error
        return self._body(response)

    def _body(self, response: httpx.Response) -> Any:
        try:
            body = response.json() if response.content else None
        except ValueError:
            body = None
        bodiless = response.request.method == "DELETE" or response.status_code == httpx.codes.NO_CONTENT
        if response.is_success and (body is not None or bodiless):
            return body
        raise self._failure(response.status_code, body if isinstance(body, dict) else {})

    def _silence(self, error: httpx.TransportError) -> Unavailable:
        return Unavailable(
            f"Headrace does not answer at {self.url} ({error or type(error).__name__}).",
            remedy="Check that it is running there.",
        )

    def _failure(self, status: int, body: Json) -> CommandError:
        if status == httpx.codes.UNAUTHORIZED:
            return Refused(
                f"Headrace at {self.url} rejects the API key.",
                remedy="Set HEADRACE_API_KEY to the key that it runs with.",
                status=status,
            )
        if "error" in body:
            problem, remedy = str(body["error"]), (body.get("details") or {}).get("hint", "")
        else:
            problem, remedy = f"{self.url} answered {status}, unlike Headrace's API.", "Check the URL."
        if httpx.codes.is_server_error(status):
            return Unavailable(problem, remedy=remedy)
        return Refused(problem, remedy=remedy, status=status)
