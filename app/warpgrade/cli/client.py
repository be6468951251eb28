"""Talks to a warpgrade server, and remembers the login."""

import contextlib
import json
import os
import sys
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

import httpx2
from platformdirs import user_config_path

from warpgrade.cli.choosing import chosen_course
from warpgrade.errors import NotSignedInError, UnavailableError, UnconfirmedError, UsageError

_PATIENCE_SECONDS, _PAUSE_SECONDS = 60, 2
_COMES_BACK = (502, 503, 504)


def login_path() -> Path:
    return user_config_path("warpgrade", appauthor=False) / "login.json"


def server_url(text: str) -> str:
    try:
        url = urlsplit(text.strip() if "://" in text else f"https://{text.strip()}")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return str(httpx2.URL(f"{url.scheme}://{url.netloc}"))
    except (ValueError, httpx2.InvalidURL):
        pass
    raise UsageError(f"{text!r} is not a server's address, such as https://grader.example.edu.")


def save_login(server: str, token: str, course: str | None = None) -> None:
    path = login_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # an old file may be readable by others
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump({"server": server, "token": token} | ({"course": course} if course else {}), file)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def saved_login() -> tuple[str, str, str | None] | None:
    """The server, the token, and the course if one was named."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        saved = json.loads(login_path().read_text())
        return str(saved["server"]), str(saved["token"]), str(saved.get("course", "")) or None
    return None


def connect() -> "Client":
    # Not through Settings: that is slow to import, and a fault in a grader's setting is none of a client's.
    named_server, named_token = os.environ.get("WARPGRADE_SERVER"), os.environ.get("WARPGRADE_TOKEN")
    server, token, course = saved_login() or (None, None, None)
    if named_server and server_url(named_server) != server:  # a token goes only to its own server
        server, token, course = server_url(named_server), None, None
    token = named_token or token
    if not (server and token):
        raise NotSignedInError(
            "Sign in first, with `warpgrade login URL`, or set WARPGRADE_SERVER and WARPGRADE_TOKEN."
        )
    return Client(server, token, chosen_course() or (None if named_token else course))


def route(*parts: str | int) -> str:
    return "/api/v1/" + "/".join(
        quote(str(part), safe="", errors="replace").replace(".", "%2E") for part in parts
    )


class Client:
    def __init__(self, server: str, token: str | None = None, course: str | None = None) -> None:
        if token is not None and not (token.isascii() and token.isprintable()):
            raise UsageError("That is not a token: it holds characters that none has.")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self.server, self._has_answered = server, False
        self._in_course = {"course": course.encode(errors="replace").decode()} if course else {}
        self._http = httpx2.Client(base_url=server, headers=headers, timeout=httpx2.Timeout(120, connect=10))
        weakref.finalize(self, self._http.close)  # most clients live for one expression

    def send(self, method: str, path: str, *, repeatable: bool = False, **options: Any) -> httpx2.Response:
        """What is safe to repeat is tried again through a restart of the server, or a rate limit."""
        given = {name: value for name, value in options.pop("params", {}).items() if value is not None}
        url = httpx2.URL(path).copy_merge_params(given | self._in_course)
        if "json" in options:  # escaped, since a shell's argument can hold what UTF-8 cannot
            options["content"] = json.dumps(options.pop("json"))
            options["headers"] = {**options.get("headers", {}), "Content-Type": "application/json"}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            pause, is_patient = _PAUSE_SECONDS, repeatable or (method == "GET" and self._has_answered)
            try:
                response = self._http.request(method, url, **options)
            except httpx2.TransportError as error:
                failure: Exception = UnavailableError(f"{self.server} does not answer: {error}")
            else:
                self._has_answered = True
                if response.is_success:
                    return response
                failure = self._failure(response)
                is_patient &= response.status_code in (429, *_COMES_BACK)
                pause = int(wait) if (wait := response.headers.get("Retry-After", "")).isdecimal() else pause
            if not is_patient or time.monotonic() + pause > deadline:
                raise failure
            print(f"{ascii(str(failure))[1:-1]} Trying again in {pause} s.", file=sys.stderr)
            time.sleep(pause)

    def _failure(self, response: httpx2.Response) -> Exception:
        try:
            details = response.json()
            detail = str(details["detail"])
            if confirmation := details.get("confirmation"):
                return UnconfirmedError(detail, confirmation, details["lowered"])
        except (ValueError, KeyError, TypeError):
            moved = (
                f", and points to {response.headers['Location']}" if response.has_redirect_location else ""
            )
            detail = f"{self.server} answered {response.status_code} {response.reason_phrase}{moved}."
        if response.status_code == 401:
            return NotSignedInError(detail)
        return UnavailableError(detail) if response.is_server_error else UsageError(detail)

    def json(self, method: str, path: str, **options: Any) -> Any:
        return self._decoded(self.send(method, path, **options))

    def _decoded(self, response: httpx2.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise UsageError(f"{self.server} does not answer as a warpgrade server does.") from None

    def download(self, path: str, file: BinaryIO) -> None:
        """For what is too large for memory, and may take the server long to make."""
        try:
            with self._http.stream("GET", path, timeout=httpx2.Timeout(None, connect=10)) as response:
                if not response.is_success:
                    response.read()
                    raise self._failure(response)
                file.writelines(response.iter_bytes())
        except httpx2.TransportError as error:
            raise UnavailableError(f"{self.server} does not answer: {error}") from None

    def every(self, path: str, **params: Any) -> Iterator[Any]:
        """The items of all pages."""
        response = self.send("GET", path, params={"limit": 200, **params})
        yield from self._decoded(response)
        while following := response.links.get("next", {}).get("url"):
            response = self.send("GET", httpx2.URL(following).raw_path.decode())
            yield from self._decoded(response)

    def events(self, submission_id: str) -> Iterator[tuple[str, Any]]:
        """Until the submission is done. A broken stream is taken up where it stopped."""
        path, seen = route("submissions", submission_id), "0"
        while True:
            with (
                contextlib.suppress(httpx2.TransportError),  # an answer that is no stream is one too
                self._http.sse(
                    f"{path}/events", params=self._in_course, headers={"Last-Event-ID": seen}
                ) as stream,
            ):
                for event in stream:
                    seen = event.id or seen
                    yield event.event, event.json()
                    if event.event == "done":
                        return
            time.sleep(_PAUSE_SECONDS)
            if self.json("GET", path)["status"] == "done":
                return
