"""What we send to a platform."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from warpgrade.lti.messages import ASSIGNMENT_KEY, LTI, VERSION, Launch

LINK_TYPE = "ltiResourceLink"


class Addresses(NamedTuple):
    """Ours, as a platform must know them."""

    site: str
    login: str
    launch: str
    picker: str
    keys: str

    @classmethod
    def under(cls, site: str) -> "Addresses":
        return cls(site, *(f"{site}/lti/{name}" for name in ("login", "launch", "pick", "jwks.json")))


def authorisation_request(url: str, ours: Addresses, **fields: str) -> str:
    fixed = {"scope": "openid", "response_type": "id_token", "response_mode": "form_post", "prompt": "none"}
    given = {name: value for name, value in fields.items() if value}
    query = urlencode(fixed | given | {"redirect_uri": ours.launch}, errors="replace")
    parts = urlsplit(url)
    return parts._replace(query=f"{parts.query}&{query}".lstrip("&")).geturl()


def link_item(ours: Addresses, assignment: str, title: str, points: float) -> dict[str, Any]:
    column = (
        {"lineItem": {"scoreMaximum": points, "label": title, "resourceId": assignment}} if points else {}
    )
    return {
        "type": LINK_TYPE,
        "title": title,
        "url": ours.launch,
        "custom": {ASSIGNMENT_KEY: assignment},
        "window": {"targetName": "_blank"},
        **column,
    }


def picked(launch: Launch, client_id: str, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    data = launch.picking.data if launch.picking else None
    return {
        "iss": client_id,
        "aud": launch.issuer,
        "nonce": secrets.token_urlsafe(16),
        f"{LTI}/claim/deployment_id": launch.deployment,
        f"{LTI}/claim/message_type": "LtiDeepLinkingResponse",
        f"{LTI}/claim/version": VERSION,
        f"{LTI}-dl/claim/content_items": items,
        **({} if data is None else {f"{LTI}-dl/claim/data": data}),
    }


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


def score(
    subject: str, given: float | None, points: float, stamp: datetime, submitted_at: datetime | None
) -> dict[str, Any]:
    """With nothing given, it takes the grade away. It has no comment, since Canvas would pile those up."""
    always = {
        "userId": subject,
        "timestamp": _time(stamp),
        # Or each would use up one of the attempts that Canvas counts.
        "https://canvas.instructure.com/lti/submission": {"new_submission": False},
    }
    if given is None:
        return always | {"activityProgress": "Initialized", "gradingProgress": "NotReady"}
    return always | {
        "activityProgress": "Completed",
        "gradingProgress": "FullyGraded",
        "scoreGiven": given,
        "scoreMaximum": points,
        # Or a rejudge after the deadline would look late.
        **({"submission": {"submittedAt": _time(submitted_at)}} if submitted_at else {}),
    }
