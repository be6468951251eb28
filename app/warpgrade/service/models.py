"""What the service's requests and answers have in common."""

import re
import unicodedata
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from warpgrade.platforms.roster import EMAIL

Role = Literal["student", "ta", "instructor"]

MAX_NAME_CHARS, MAX_SLUG_CHARS = 200, 60
MAX_PARAGRAPHS_CHARS = 4000
MAX_ID = 2**31 - 1
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff]")


def one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("must not hold control characters")
    return unicodedata.normalize("NFC", text.strip())


def _paragraphs(text: str) -> str:
    if _CONTROL.search(re.sub("[\t\n]", "", text := text.replace("\r\n", "\n"))):
        raise ValueError("must not hold control characters")
    return text.strip()


def made_one_line(text: str) -> str:
    """For text that is only shown, and not worth refusing."""
    return _CONTROL.sub("\ufffd", text)[:MAX_NAME_CHARS]


def slug_of(title: str) -> str:
    """`GPU Programming 2031` gives `gpu-programming-2031`, and a slug gives itself."""
    letters = unicodedata.normalize("NFKD", title.casefold())
    plain = "".join(one for one in letters if not unicodedata.combining(one))
    return re.sub("[^a-z0-9]+", "-", plain).strip("-")[:MAX_SLUG_CHARS].rstrip("-")


def _not_blank(text: str) -> str:
    if not text:
        raise ValueError("must not be blank")
    return text


def _email_or_empty(text: str) -> str:
    if text and not EMAIL.fullmatch(text):
        raise ValueError("must be an email address, such as name@example.edu")
    return text


Line = Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(one_line)]
Name = Annotated[Line, AfterValidator(_not_blank)]
Email = Annotated[Line, AfterValidator(_email_or_empty)]
Reason = Annotated[str, Field(max_length=1000), AfterValidator(one_line), AfterValidator(_not_blank)]
Paragraphs = Annotated[str, Field(max_length=MAX_PARAGRAPHS_CHARS), AfterValidator(_paragraphs)]
Remark = Annotated[Paragraphs, AfterValidator(_not_blank)]
Slug = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=MAX_SLUG_CHARS)]


class Asked(BaseModel):
    """A misspelt key is refused, not passed over."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Shown(BaseModel):
    model_config = ConfigDict(from_attributes=True)
