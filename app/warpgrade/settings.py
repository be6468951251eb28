"""Every setting. Each is also the environment variable WARPGRADE_<NAME>."""

import json
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    return (
        json.loads(value)
        if value.startswith("[")
        else [item.strip() for item in value.split(",") if item.strip()]
    )


# In the environment: separated by commas, or a JSON list.
Strings = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WARPGRADE_", frozen=True, env_ignore_empty=True)

    device: Literal["auto", "cuda", "sim"] = "auto"
    sandbox: Literal["auto", "docker", "local", "none"] = "auto"
    sim_gpu: Literal["h100", "a100", "l4", "t4"] = "h100"
    slots: int | None = Field(None, ge=1, le=256)
    gpus: Strings = []
    gpu_memory_mib: int | None = Field(None, ge=1)
    hardened: bool = False

    data: Path = Field(default_factory=lambda: user_data_path("warpgrade", appauthor=False))
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65_535)

    docker_image: str = "warpgrade-sandbox"
    docker_python: str = "python3"
    docker_devices: Strings = []
    docker_mounts: Strings = []
    docker_env: Strings = []
