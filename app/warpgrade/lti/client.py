"""Calls to a platform. None follows a redirect, or reads an answer without a bound."""

import functools
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import urljoin, urlsplit

import httpx2
from joserfc.errors import JoseError
from joserfc.jwk import KeySet, RSAKey
from pydantic import TypeAdapter, ValidationError

from warpgrade.errors import UnavailableError
from warpgrade.lti import messages
from warpgrade.lti.messages import LineItem, Message, Person, RosterPage, first_fault, origin_of
from warpgrade.lti.signatures import sign

T = TypeVar("T")

_SECONDS = 15
_MAX_ANSWER_BYTES = 16 * 2**20
_MAX_PAGES = 1000
_MAX_QUOTED_CHARS = 300
_KEYS_KEPT_SECONDS, _KEYS_REST_SECONDS = 600, 2
_TOKEN_MARGIN_SECONDS = 60
_PURPOSES = {
    messages.SCORE_SCOPE: "send marks",
    messages.COLUMNS_SCOPE: "list its gradebook's columns",
    messages.ROSTER_SCOPE: "read its roster",
}


class PlatformError(UnavailableError):
    """With no status, the fault is not that of the one request, and any other would fail too."""

    def __init__(self, message: str, status: int | None = None, retry_seconds: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_seconds = status, retry_seconds

    @property
    def is_passing(self) -> bool:
        """Moodle answers 409 to a timestamp that is too old, and Canvas 400. A later one will do."""
        is_too_old = self.status == 409 or (self.status == 400 and "timestamp" in str(self).lower())
        return self.status is None or self.status >= 500 or is_too_old


class Registered(Protocol):
    @property
    def client_id(self) -> str: ...
    @property
    def token_url(self) -> str: ...
    @property
    def token_audience(self) -> str | None: ...


@dataclass(frozen=True)
class Answer:
    body: bytes
    next_url: str | None

    def read(self, kind: type[T], what: str) -> T:
        try:
            return TypeAdapter(kind).validate_json(self.body)
        except ValidationError as error:
            raise PlatformError(f"The LMS sent a faulty {what} ({first_fault(error)}).", 200) from None


class _Grant(Message):
    access_token: str
    expires_in: float = 3600
    scope: str | None = None


class _Kept(NamedTuple):
    value: Any
    at: float


def _failure(response: httpx2.Response, body: bytes) -> PlatformError:
    status, is_page = response.status_code, "html" in response.headers.get("content-type", "")
    words = " ".join(body[: 4 * _MAX_QUOTED_CHARS].decode(errors="replace").split())
    said = "" if is_page else "".join(filter(str.isprintable, words))[:_MAX_QUOTED_CHARS]
    message = f"The LMS answered {status}: {said or httpx2.codes.get_reason_phrase(status)}"
    # An older Canvas throttles with 403.
    if status in (408, 429, 502, 503, 504) or (status == 403 and "rate limit" in words.lower()):
        wait = response.headers.get("retry-after", "")
        return PlatformError(message, None, float(wait) if wait.isascii() and wait.isdigit() else 0)
    return PlatformError(message, status)


class Client:
    def __init__(self, signing_key: Callable[[], RSAKey]) -> None:
        self._signing_key = signing_key
        self._keys: dict[str, _Kept] = {}  # each as of when it was fetched
        self._tokens: dict[tuple[str, str, str], _Kept] = {}  # each until it expires

    @functools.cached_property
    def _http(self) -> httpx2.Client:
        headers = {"User-Agent": "warpgrade", "Accept": "application/json"}
        return httpx2.Client(headers=headers, timeout=_SECONDS)

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()

    def call(self, method: str, url: str, **options: Any) -> Answer:
        body, deadline = bytearray(), time.monotonic() + 2 * _SECONDS
        try:
            with self._http.stream(method, url, **options) as response:
                for part in response.iter_bytes():
                    body += part
                    if len(body) > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                        raise PlatformError("The LMS's answer is too long, or too slow.")
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise PlatformError(f"The LMS at {urlsplit(url).netloc} does not answer ({cause}).") from None
        if not response.is_success:
            raise _failure(response, bytes(body))
        return Answer(bytes(body), response.links.get("next", {}).get("url"))

    def keys(self, url: str, afresh: bool) -> KeySet:
        """Anybody can name a key that is not there, so `afresh` is heeded only now and then."""
        kept, seconds = self._keys.get(url), _KEYS_REST_SECONDS if afresh else _KEYS_KEPT_SECONDS
        if kept is None or time.monotonic() - kept.at > seconds:
            try:
                keys = KeySet.import_key_set(json.loads(self.call("GET", url).body))
            except (JoseError, ValueError, LookupError, TypeError, AttributeError):
                raise PlatformError(f"There is no set of keys at {url}.") from None
            self._keys[url] = kept = _Kept(keys, time.monotonic())
        found: KeySet = kept.value
        return found

    def _new_token(self, platform: Registered, scope: str) -> _Kept:
        client, audience = platform.client_id, platform.token_audience or platform.token_url
        form = {
            "grant_type": "client_credentials",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": sign(self._signing_key(), {"iss": client, "sub": client, "aud": audience}),
            "scope": scope,
        }
        try:
            grant = self.call("POST", platform.token_url, data=form).read(_Grant, "token")
        except PlatformError as error:
            message = f"No token to {_PURPOSES[scope]}. {error}"
            raise PlatformError(message, None, error.retry_seconds) from None
        if grant.scope is not None and scope not in grant.scope.split():  # Moodle leaves it out silently
            raise PlatformError(
                f"The LMS does not let us {_PURPOSES[scope]}. Its administrator can switch that on."
            )
        return _Kept(grant.access_token, time.monotonic() + grant.expires_in - _TOKEN_MARGIN_SECONDS)

    def _service(
        self, platform: Registered, scope: str, method: str, url: str, headers: dict[str, str], **options: Any
    ) -> Answer:
        def call(token: str) -> Answer:
            return self.call(method, url, headers=headers | {"Authorization": f"Bearer {token}"}, **options)

        if origin_of(url)[0] == "http" and origin_of(platform.token_url)[0] == "https":
            raise PlatformError("The LMS names an address without HTTPS.", 400)
        name = platform.token_url, platform.client_id, scope
        if (kept := self._tokens.get(name)) and time.monotonic() < kept.at:
            try:
                return call(kept.value)
            except PlatformError as error:
                if error.status != 401:
                    raise
        self._tokens[name] = kept = self._new_token(platform, scope)
        return call(kept.value)

    def _pages(self, platform: Registered, scope: str, url: str, media_type: str) -> Iterator[Answer]:
        seen = {first := url}
        while True:
            yield (answer := self._service(platform, scope, "GET", url, {"Accept": media_type}))
            if not answer.next_url:
                return
            try:
                is_ours = origin_of(url := urljoin(url, answer.next_url)) == origin_of(first)
            except ValueError:
                is_ours = False
            if not is_ours:  # it would get our token
                raise PlatformError("The LMS's next page is on another host.", 200)
            if url in seen or len(seen) >= _MAX_PAGES:
                raise PlatformError("The LMS's pages do not end.", 200)
            seen.add(url)

    def roster(self, platform: Registered, url: str) -> Iterator[list[Person]]:
        media_type = "application/vnd.ims.lti-nrps.v2.membershipcontainer+json"
        for page in self._pages(platform, messages.ROSTER_SCOPE, url, media_type):
            yield page.read(RosterPage, "roster").members

    def columns(self, platform: Registered, url: str) -> Iterator[list[LineItem]]:
        media_type = "application/vnd.ims.lis.v2.lineitemcontainer+json"
        for page in self._pages(platform, messages.COLUMNS_SCOPE, url, media_type):
            yield page.read(list[LineItem], "list of columns")

    def post_score(self, platform: Registered, column_url: str, score: dict[str, Any]) -> None:
        parts = urlsplit(column_url)  # Moodle's has a query
        url = parts._replace(path=parts.path.rstrip("/") + "/scores").geturl()
        headers = {"Content-Type": "application/vnd.ims.lis.v1.score+json"}
        self._service(platform, messages.SCORE_SCOPE, "POST", url, headers, content=json.dumps(score))
