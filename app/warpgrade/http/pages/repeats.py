"""A form that is sent twice is acted on once, and gets the same answer both times.

Every visit calls `claim` before its route runs, and the middleware keeps what the route then answers.
"""

import asyncio
import base64
import hashlib
import json
import logging

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from warpgrade.http.pages import cookies
from warpgrade.service.identity.sent_forms import SentForms, StillActingError
from warpgrade.store.database import OUTAGES, cause_of

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class Repeat(Exception):
    """Ends a request before its route runs, with the answer that the first sending got."""

    def __init__(self, answer: bytes) -> None:
        self.answer = answer


def _secret_of(request: Request, form: FormData) -> bytes:
    """The same only for the same form, with the same contents, from the same browser."""
    parts: list[object] = [cookies.form_token(request), request.url.path, request.url.query]
    for name, value in form.multi_items():
        if isinstance(value, str):
            parts.append([name, value])
        else:
            parts.append([name, value.filename, hashlib.file_digest(value.file, "sha256").hexdigest()])  # type: ignore[call-overload]
            value.file.seek(0)
    return hashlib.sha256(json.dumps(parts).encode()).digest()


async def claim(request: Request, form: FormData, account_id: int | None) -> None:
    """Raises Repeat if the form was sent before. One with no key, such as a script's preview, is not remembered."""
    if not form.get("form_key"):
        return
    sent_forms: SentForms = request.app.state.service.sent_forms
    secret = await run_in_threadpool(_secret_of, request, form)
    while True:
        try:
            answer = await run_in_threadpool(sent_forms.claim, secret, account_id)
            break
        except StillActingError:
            await asyncio.sleep(_POLL_SECONDS)
    if answer is not None:
        raise Repeat(answer)
    request.state.form_secret = secret


def _packed(messages: list[Message], notice: str | None) -> bytes:
    start, *parts = messages
    answer = {
        "status": start["status"],
        "headers": [[text.decode("latin-1") for text in header] for header in start["headers"]],
        "body": base64.b64encode(b"".join(part.get("body", b"") for part in parts)).decode(),
        "notice": notice,
    }
    return json.dumps(answer).encode()


async def answer_again(request: Request, repeat: Exception) -> Response:
    assert isinstance(repeat, Repeat)
    answer = json.loads(repeat.answer)
    if answer["notice"]:
        request.session["notice"] = answer["notice"]
    response = Response(base64.b64decode(answer["body"]), answer["status"])
    response.raw_headers = [
        (name.encode("latin-1"), text.encode("latin-1")) for name, text in answer["headers"]
    ]
    return response


class KeepAnswers:
    """It stores an answer before it sends it, since the browser may have gone by then."""

    def __init__(self, app: ASGIApp, sent_forms: SentForms) -> None:
        self._app, self._sent_forms = app, sent_forms

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        state, held = scope.setdefault("state", {}), list[Message]()

        async def hold(message: Message) -> None:
            if "form_secret" in state:
                held.append(message)
            else:
                await send(message)

        try:
            await self._app(scope, receive, hold)
        finally:
            if "form_secret" in state:
                await run_in_threadpool(
                    self._settle, state["form_secret"], held, scope["session"].get("notice")
                )
        for message in held:
            await send(message)
        return None

    def _settle(self, secret: bytes, held: list[Message], notice: str | None) -> None:
        status = held[0]["status"] if held else 500
        try:
            if 400 <= status < 500:
                self._sent_forms.release(secret)
            else:
                self._sent_forms.keep(secret, _packed(held, notice) if status < 400 else None)
        except OUTAGES as error:  # the answer itself must still go out
            log.error("A form's answer could not be kept: %s", cause_of(error))
