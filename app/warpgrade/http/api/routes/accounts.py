"""Users, their tokens and their links."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from warpgrade.http.parameters import (
    PREFIX,
    Address,
    Confirmed,
    Cursor,
    Deployment,
    Id,
    Paged,
    Revision,
    TheCaller,
    TheService,
    Upload,
    Viewer,
    site_url,
)
from warpgrade.http.upload import OPENAPI_BODY
from warpgrade.service.course.roster import Invitation, RosterImport
from warpgrade.service.course.users import NewUser, UserChanges, UserView
from warpgrade.service.identity.credentials import IssuedToken, Link, NewToken, TokenView
from warpgrade.service.models import MAX_ID, Asked, Line

router = APIRouter(prefix=PREFIX, tags=["accounts"])


class SignIn(Asked):
    name: Line
    password: str
    label: Line = ""


class Join(Asked):
    link: str
    password: str
    label: Line = ""


class NewPassword(Asked):
    old: str
    new: str


class Preferences(Asked):
    shows_name: bool


class Merge(Asked):
    into: int = Field(ge=1, le=MAX_ID, description="The id of the account that stays.")


class LinkView(BaseModel):
    user: str
    name: str | None
    email: str | None
    url: str
    expires_at: datetime

    @classmethod
    def of(cls, request: Request, link: Link) -> "LinkView":
        return cls(
            user=link.user,
            name=link.name if isinstance(link, Invitation) else None,
            email=link.email,
            url=site_url(request) + link.path,
            expires_at=link.expires_at,
        )


@router.post("/sign-in", status_code=201)
def sign_in(deployment: Deployment, address: Address, asked: SignIn) -> IssuedToken:
    """Trades a name and a password for a token."""
    return deployment.credentials.grant(
        deployment.passwords.check(asked.name, asked.password, address), asked.label
    )


@router.post("/join", status_code=201)
def join(deployment: Deployment, asked: Join) -> IssuedToken:
    """Uses up an invitation or reset link, sets the password, and answers with a token."""
    account = deployment.passwords.redeem(asked.link.rpartition("/")[2], asked.password)
    return deployment.credentials.grant(account, asked.label)


@router.get("/me")
def get_me(viewer: Viewer) -> UserView:
    return UserView.model_validate(viewer)


@router.patch("/me")
def change_me(service: TheService, viewer: Viewer, asked: Preferences) -> UserView:
    return service.users.show_name(viewer, asked.shows_name)


@router.put("/me/password", status_code=204)
def change_password(deployment: Deployment, caller: TheCaller, address: Address, asked: NewPassword) -> None:
    deployment.passwords.change(caller, asked.old, asked.new, address)


@router.get("/tokens")
def list_tokens(
    deployment: Deployment, caller: TheCaller, user_id: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None
) -> list[TokenView]:
    return deployment.credentials.tokens(caller, user_id)


@router.post("/tokens", status_code=201)
def create_token(deployment: Deployment, caller: TheCaller, asked: NewToken) -> IssuedToken:
    """Only an instructor may give it limits or a priority, or make it for somebody else."""
    return deployment.credentials.create(caller, asked)


@router.delete("/tokens/current", status_code=204)
def sign_out(deployment: Deployment, caller: TheCaller) -> None:
    deployment.credentials.revoke(caller, caller.token.id)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(deployment: Deployment, caller: TheCaller, token_id: Id) -> None:
    deployment.credentials.revoke(caller, token_id)


@router.get("/users")
def list_users(
    service: TheService, viewer: Viewer, pager: Paged, search: str | None = None, after: Cursor = 0
) -> list[UserView]:
    return pager.page(
        service.users.page(viewer, search, after, pager.to_fetch), "after", lambda last: last.id
    )


@router.post("/users", status_code=201)
def create_user(service: TheService, caller: TheCaller, asked: NewUser) -> UserView:
    """A login that has an account from another course joins with that account."""
    return service.users.create(caller, asked)


@router.patch("/users/{user_id}")
def change_user(
    service: TheService,
    caller: TheCaller,
    user_id: Id,
    asked: UserChanges,
    revision: Revision = None,
    confirmed: Confirmed = None,
) -> UserView:
    """Switching a user off shuts them out of the course, and keeps their work."""
    return service.users.change(caller, user_id, asked, revision, confirmed)


@router.post("/users/{user_id}/merge")
def merge_user(
    service: TheService, caller: TheCaller, user_id: Id, asked: Merge, confirmed: Confirmed = None
) -> UserView:
    """Gives the account's work to another, and deletes it."""
    return service.merging.merge(caller, user_id, asked.into, confirmed)


@router.post("/users/{user_id}/link", status_code=201)
def make_link(service: TheService, caller: TheCaller, request: Request, user_id: Id) -> LinkView:
    """An invitation, or a way to reset a password. It replaces the user's earlier link."""
    return LinkView.of(request, service.roster.invite_one(caller, user_id))


@router.post("/roster", openapi_extra=OPENAPI_BODY)
def import_roster(
    service: TheService, caller: TheCaller, data: Upload, confirmed: Confirmed = None
) -> RosterImport:
    return service.roster.load(caller, data, confirmed)


@router.post("/roster/invitations", status_code=201)
def invite_roster(
    service: TheService,
    caller: TheCaller,
    request: Request,
    again: Annotated[bool, Query(description="First revoke the links of all who have not joined.")] = False,
) -> list[LinkView]:
    """For up to 1,000 students who have neither joined nor a live link."""
    return [LinkView.of(request, link) for link in service.roster.invite(caller, again=again)]


@router.get("/roster/left-out")
def list_left_out(service: TheService, caller: TheCaller) -> list[str]:
    """The logins that your invitations leave out, since only an administrator can make their links."""
    return service.roster.left_to_administrators(caller)
