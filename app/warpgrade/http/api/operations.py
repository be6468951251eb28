"""Liveness, readiness and metrics."""

import hmac
from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from pydantic import BaseModel
from sqlalchemy import func, select

from warpgrade.http.parameters import Credentials, Deployment, signed_in
from warpgrade.queue.jobs import KINDS
from warpgrade.report import Verdict
from warpgrade.service.facade import Service
from warpgrade.service.roles import require_admin
from warpgrade.store.database import OUTAGES
from warpgrade.store.tables import Grade

router = APIRouter(tags=["operations"])

_STATES = ("starting", "ready", "failed", "draining")


class Readiness(BaseModel):
    database: bool = False
    worker: bool = False
    sandbox: bool = False


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process is up. It says nothing of the database."""
    return {"status": "ok"}


@router.get("/readyz", responses={503: {"model": Readiness}})
def readiness(service: Deployment, response: Response) -> Readiness:
    """The database answers, a worker is alive, and its sandbox has lately accepted a right solution."""
    try:
        with service.database.reading() as session:
            workers = service.fleet.workers(session)
        is_tested = any(worker.state == "ready" and worker.is_tested for worker in workers)
        found = Readiness(database=True, worker=bool(workers), sandbox=is_tested)
    except OUTAGES:
        found = Readiness()
    response.status_code = 200 if found.sandbox else 503
    return found


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request, service: Deployment, credentials: Credentials) -> Response:
    """For Prometheus. It takes WARPGRADE_METRICS_TOKEN, or the token of an administrator or of the first course's staff."""
    token = service.settings.metrics_token
    offered = credentials.credentials.encode(errors="replace") if credentials else b""
    if not (token and hmac.compare_digest(token.get_secret_value().encode(), offered)):
        caller = signed_in(request, service, credentials)
        if not any(one.is_staff and one.course.is_first for one in caller.users):
            require_admin(caller)
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)


class CourseMetrics(Collector):
    """Read from the database, so that any one API process reports for all workers."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        status = self._service.fleet.status()
        with self._service.database.reading() as session:
            verdicts = dict(
                session.execute(select(Grade.verdict, func.count()).group_by(Grade.verdict)).all()
            )
        jobs = GaugeMetricFamily("warpgrade_jobs", "Unfinished jobs.", labels=["kind", "state"])
        for kind in KINDS:
            jobs.add_metric([kind, "waiting"], status.waiting.get(kind, 0))
            jobs.add_metric([kind, "running"], status.running.get(kind, 0))
        workers = GaugeMetricFamily("warpgrade_workers", "Live workers.", labels=["state"])
        for state in _STATES:
            workers.add_metric([state], sum(worker.state == state for worker in status.workers))
        grades = CounterMetricFamily("warpgrade_grades", "Stored grades.", labels=["verdict"])
        for verdict in Verdict:
            grades.add_metric([verdict], verdicts.get(verdict, 0))
        slots = sum(worker.slots for worker in status.workers if worker.state == "ready")
        yield from (jobs, workers, grades)
        yield GaugeMetricFamily("warpgrade_slots", "Slots of the workers that are ready.", slots)
        yield GaugeMetricFamily(
            "warpgrade_oldest_wait_seconds", "Rejudges and timings aside.", status.oldest_wait_seconds
        )
