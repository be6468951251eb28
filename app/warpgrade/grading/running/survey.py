"""Has a replay sandbox study a KernelBench task."""

import contextlib
import queue

from warpgrade.grading.findings.endings import death_finding, limit_finding
from warpgrade.grading.running.problem_check import next_event
from warpgrade.isolation.slot import Event
from warpgrade.isolation.stations import Station
from warpgrade_sandbox.protocol.slots import Ending, Limits
from warpgrade_sandbox.protocol.survey import FROM_SURVEY, Survey, SurveyJob, Unsuited

_LIMITS = Limits(replay_seconds=60)


def survey_task(request: SurveyJob, station: Station) -> Survey | Unsuited:
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(station.pools(_LIMITS)).replay
        job = stack.enter_context(pool.lease(frozenset({("task.py", request.task_source)})))
        events = queue.SimpleQueue[Event]()
        job.start(_LIMITS.replay_seconds, _LIMITS, events.put)
        job.send(request)
        event = next_event(job, events, "The survey of the task")
    if isinstance(event, Ending):
        if event.limit:
            return Unsuited(reason=limit_finding(event, "It", _LIMITS.replay_seconds, _LIMITS).message)
        return Unsuited(reason=death_finding(event.status, "in the task").message)
    try:
        return FROM_SURVEY.validate_json(event)
    except ValueError:
        return Unsuited(reason="It wrote to the grader's own channel.")
