"""The FastAPI application."""

from fastapi import FastAPI

from warpgrade.api import problem_details, routes
from warpgrade.service import Service


def create_app(service: Service) -> FastAPI:
    # The interactive pages would load scripts from a CDN; /openapi.json describes the API.
    app = FastAPI(title="warpgrade", version="1", docs_url=None, redoc_url=None)
    app.state.service = service
    app.include_router(routes.router)
    problem_details.install(app)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app
