"""The FastAPI application."""

from typing import Any

from fastapi import FastAPI
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

from warpgrade.http.api import operations
from warpgrade.http.api.routes import accounts, course, courses, lms, marking, problems, submissions
from warpgrade.http.guards import Guards
from warpgrade.http.problem_details import (
    KINDS,
    ProblemDetails,
    as_problem_details,
)
from warpgrade.service.facade import Service

_ERRORS: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "RFC 9457 problem details",
        "content": {"application/problem+json": {"schema": ProblemDetails.model_json_schema()}},
    }
}


def create_app(service: Service) -> FastAPI:
    # The interactive pages would load scripts from a CDN; /openapi.json describes the API.
    app = FastAPI(title="warpgrade", version="1", docs_url=None, redoc_url=None, responses=_ERRORS)
    app.state.service = service
    app.state.metrics = registry = CollectorRegistry()
    registry.register(operations.CourseMetrics(service))
    ProcessCollector(registry=registry)
    labels = ("method", "route", "status")
    app.add_middleware(
        Guards, seconds=Histogram("warpgrade_request_seconds", "To answer.", labels, registry=registry)
    )
    for module in (submissions, problems, accounts, course, courses, lms, marking, operations):
        app.include_router(module.router)
    for kind in KINDS:
        app.add_exception_handler(kind, as_problem_details)
    return app
