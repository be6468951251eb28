"""Every setting. Each is also the environment variable WARPGRADE_<NAME>."""

from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_core import from_json
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    return (
        from_json(value)
        if value.startswith("[")
        else [item.strip() for item in value.split(",") if item.strip()]
    )


# In the environment: separated by commas, or a JSON list.
Strings = Annotated[list[str], NoDecode, BeforeValidator(_split)]


def _domains(names: list[str]) -> list[str]:
    return [name.removeprefix("@").lower() for name in names]


def _assigned_claim(name: str) -> str:
    if name in ("name", "given_name", "family_name", "middle_name", "nickname", "email"):
        raise ValueError("must be a claim that users cannot choose for themselves")
    return name


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WARPGRADE_", frozen=True, env_ignore_empty=True)

    device: Literal["auto", "cuda", "sim"] = "auto"
    sandbox: Literal["auto", "docker", "local", "none"] = "auto"
    sim_gpu: Literal["h100", "a100", "l4", "t4"] = "h100"
    slots: int | None = Field(None, ge=1, le=256)
    gpus: Strings = []
    gpu_memory_mib: int | None = Field(None, ge=1)
    hardened: bool = False
    binary_cache_mib: int = Field(256, ge=0)
    nice: int | None = Field(None, ge=0, le=19)

    data: Path = Field(default_factory=lambda: user_data_path("warpgrade", appauthor=False))
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)
    database_url: SecretStr | None = None
    public_url: str | None = Field(None, pattern=r"^https?://[^/\s?#@]+/?$")
    trusted_proxies: Strings = ["127.0.0.1", "::1"]
    log_format: Literal["auto", "json", "text"] = "auto"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    metrics_token: SecretStr | None = None
    submissions_per_minute: int = Field(60, ge=1)
    max_queued: int = Field(20, ge=1)
    worker_timeout_seconds: float = Field(15, ge=1)

    server: str | None = None
    token: SecretStr | None = None

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_enrols: bool = False
    oidc_trusts_email: bool = False
    oidc_domains: Annotated[Strings, AfterValidator(_domains)] = []
    oidc_login_claim: Annotated[str, AfterValidator(_assigned_claim)] | None = None

    docker_image: str = "warpgrade-sandbox"
    docker_python: str = "python3"
    docker_devices: Strings = []
    docker_mounts: Strings = []
    docker_env: Strings = []
    docker_labels: Strings = []
