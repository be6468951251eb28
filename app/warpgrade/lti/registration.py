"""Dynamic registration: reads a platform's configuration, and tells it ours."""

from typing import Any
from urllib.parse import urlsplit

from pydantic import Field

from warpgrade.lti.answers import Addresses
from warpgrade.lti.client import Client
from warpgrade.lti.messages import COLUMNS_SCOPE, LTI, ROSTER_SCOPE, SCORE_SCOPE, Key, Message, Stated, Url

_TOOL = f"{LTI}-tool-configuration"
_CANVAS = "https://canvas.instructure.com/lti"


class _Product(Message):
    product_family_code: Stated = None


class Configuration(Message):
    issuer: Key
    authorization_endpoint: Url
    token_endpoint: Url
    jwks_uri: Url
    registration_endpoint: Url
    authorization_server: Stated = None
    product: _Product = Field(_Product(), alias=f"{LTI}-platform-configuration")


class _Deployed(Message):
    deployment_id: Key | None = None


class Registration(Message):
    client_id: Key
    tool: _Deployed = Field(_Deployed(), alias=_TOOL)


def _description(ours: Addresses, is_canvas: bool) -> dict[str, Any]:
    picker = {"type": "LtiDeepLinkingRequest", "target_link_uri": ours.picker, "label": "warpgrade"}
    placements = {"placements": ["assignment_selection", "link_selection"]} if is_canvas else {}
    return {
        "application_type": "web",
        "client_name": "warpgrade",
        "grant_types": ["client_credentials", "implicit"],
        "response_types": ["id_token"],
        "initiate_login_uri": ours.login,
        "redirect_uris": [ours.launch],
        "jwks_uri": ours.keys,
        "token_endpoint_auth_method": "private_key_jwt",
        "scope": " ".join((SCORE_SCOPE, COLUMNS_SCOPE, ROSTER_SCOPE)),
        _TOOL: {
            "domain": urlsplit(ours.site).netloc,
            "target_link_uri": ours.launch,
            "claims": ["iss", "sub", "name", "given_name", "family_name", "email"],
            "messages": [picker | placements],
            **({f"{_CANVAS}/privacy_level": "public"} if is_canvas else {}),
        },
    }


def register(client: Client, url: str, token: str, ours: Addresses) -> tuple[Configuration, Registration]:
    headers = {"Authorization": f"Bearer {token}"} if token else {}  # Canvas wants it on both requests
    theirs = client.call("GET", url, headers=headers).read(Configuration, "configuration")
    description = _description(ours, theirs.product.product_family_code == "canvas")
    answer = client.call("POST", theirs.registration_endpoint, headers=headers, json=description)
    return theirs, answer.read(Registration, "registration")
