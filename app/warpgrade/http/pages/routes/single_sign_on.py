"""Signing in with OpenID Connect: the code flow, with PKCE, a state and a nonce."""

import logging
from typing import Annotated, Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import MismatchingIssuerError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from warpgrade.errors import ForbiddenError, NotFoundError, UnavailableError, UsageError
from warpgrade.http.pages.claims import identity_of, is_thin, subject_of
from warpgrade.http.pages.routes.sign_in import admit, local_path
from warpgrade.http.pages.visit import Anyone, Visit
from warpgrade.http.parameters import site_url
from warpgrade.service.models import made_one_line
from warpgrade.settings import Settings
from warpgrade.store.tables import Account

log = logging.getLogger(__name__)

router = APIRouter(prefix="/oidc")

_BAD_ANSWERS = (httpx2.HTTPError, ValueError, KeyError, RuntimeError)
_WRONG_ISSUER = (
    "Single sign-on is set up wrongly: WARPGRADE_OIDC_ISSUER is not the issuer that the provider names. With Entra it "
    "must be https://login.microsoftonline.com/TENANT-ID/v2.0, and not `common` or `organizations`."
)


def provider_of(settings: Settings) -> Any:
    if not (settings.oidc_issuer or settings.oidc_client_id):
        return None
    if not (settings.oidc_issuer and settings.oidc_client_id):
        raise UsageError("Single sign-on needs both WARPGRADE_OIDC_ISSUER and WARPGRADE_OIDC_CLIENT_ID.")
    return OAuth().register(
        "provider",
        client_id=settings.oidc_client_id,
        client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
        server_metadata_url=f"{settings.oidc_issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256", "timeout": 10},
    )


def _provider(visit: Visit) -> Any:
    if provider := visit.request.app.state.provider:
        return provider
    raise NotFoundError("Single sign-on is not set up here.")


def _unavailable(error: Exception) -> UnavailableError:
    log.error("The sign-in provider failed: %r", error)
    return UnavailableError("The sign-in provider does not answer as it should. Try again in a moment.")


@router.get("/start")
async def start(visit: Anyone, destination: Annotated[str, Query(alias="next")] = "/") -> Response:
    provider, request = _provider(visit), visit.request
    request.session["next"] = local_path(destination)
    try:
        response: Response = await provider.authorize_redirect(
            request, site_url(request) + visit.url_for("single_sign_on.callback")
        )
    except MismatchingIssuerError as error:
        log.error("%s %s", _WRONG_ISSUER, error.description)
        raise UnavailableError(_WRONG_ISSUER) from None
    except _BAD_ANSWERS as error:
        raise _unavailable(error) from None
    return response


async def _account_of(visit: Visit, provider: Any) -> Account:
    identities, settings = visit.deployment.identities, visit.deployment.settings
    token = await provider.authorize_access_token(visit.request)
    # Authlib sets this from an ID token that it has checked, and only if there is one.
    id_token = token["userinfo"] if token["id_token"] else {}
    if account := await run_in_threadpool(identities.known, subject_of(id_token)):
        return account
    userinfo = {}
    if is_thin(id_token, settings) and provider.server_metadata.get("userinfo_endpoint"):
        userinfo = await provider.userinfo(token=token)  # it refuses an answer about another subject
    return await run_in_threadpool(identities.link, identity_of(id_token, userinfo, settings))


@router.get("/callback")
async def callback(visit: Anyone) -> Response:
    try:
        account = await _account_of(visit, _provider(visit))
    except AuthlibBaseError as error:
        log.warning("A single sign-on was refused: %r", error)
        # Only the code: the description may come from the address, which anyone can write.
        code = made_one_line(str(error.error)).partition(" ")[0][:40]
        raise ForbiddenError(f"The sign-in did not go through ({code}). Start it again.") from None
    except _BAD_ANSWERS as error:
        raise _unavailable(error) from None
    return await run_in_threadpool(admit, visit, account, visit.request.session.pop("next", "/"))
