"""One run of the debugger, on one station."""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

from warpgrade.debug_run import DebuggedFile, DebugRequest, DebugRun
from warpgrade.errors import UsageError
from warpgrade.grading.findings.codes import CAPTURE_CAVEATS, CODES, Rejected, finding, from_remark
from warpgrade.grading.reading.entry_file import sources_for
from warpgrade.grading.reading.files import read_files
from warpgrade.grading.reading.statements import breakpoints_in, statements_of
from warpgrade.grading.reporting.placing import placed, without_package_paths
from warpgrade.grading.running.exchange import BrokenProblemError
from warpgrade.grading.running.inspection import LiteralCapture, ask_replay, capture_literally
from warpgrade.grading.running.problem_check import OnTick
from warpgrade.grading.running.replay_jobs import replay_job
from warpgrade.isolation.stations import Station
from warpgrade.problems.folder import Problem
from warpgrade.problems.own_cases import at_one_case
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.debugging import Debugged, DebugJob, Element, Inside
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.sources import Sources

log = logging.getLogger(__name__)

_SHARE_OF_THE_CHANNEL = 0.6  # as base64, numbers take a third more
_WORTH_SAYING = CAPTURE_CAVEATS - {"out-of-bounds", "false-promise"}  # the executor finds those for itself
_FATAL = {"deadlock", "device-assert", "misaligned-access"}  # even in a launch on which no output depends
_BEYOND_THE_PROBLEM = "The problem has no inputs, or no right answer, for that shape and those values."


class Room(NamedTuple):
    """How much a run may keep."""

    programs: int
    nbytes: int


FOR_A_SERVER = Room(programs=16, nbytes=4 * MIB)  # it can be asked again
FOR_A_FILE = Room(programs=64, nbytes=9 * MIB)


@dataclass
class _Seen:
    sources: Sources = field(default_factory=lambda: Sources(files={}))
    stdout: str = ""
    findings: list[Finding] = field(default_factory=list)
    inside: Inside | None = None


@dataclass(frozen=True)
class Debugger:
    station: Station
    card: Card
    room: Room
    on_tick: OnTick

    def run(self, data: bytes, problem: Problem, request: DebugRequest, seed: int) -> DebugRun:
        problem, case = at_one_case(problem, request, seed)
        card = self.station.real_card(problem.spec.limits) or self.card
        job, seen = replay_job(problem, "sample", seed, self.station, card), _Seen()
        job = job.model_copy(update={"task": job.task.model_copy(update={"cases": [case]})})
        try:
            seen.sources, _ = sources_for(read_files(data, problem.spec.limits.source_kib), problem)
            self._look(problem, request, job, seen)
        except Rejected as rejection:
            seen.findings.append(rejection.finding)
        except BrokenProblemError as error:  # its words hold the author's code
            if request.is_own:
                raise UsageError(_BEYOND_THE_PROBLEM) from None
            log.error("%s", error)
            seen.findings.append(finding("problem-broken", "The problem's own code failed."))
        sources, distinct = seen.sources, dict[object, Finding]()
        for one in seen.findings:
            distinct.setdefault((one.code, one.line), one)
        return DebugRun(
            problem=problem.slug,
            title=problem.spec.title,
            seed=seed,
            case=case.name,
            is_own=request.is_own,
            shape=case.shape,
            scalars=case.scalars,
            inputs=_inputs_in_words(problem, request, seen.inside, len(case.inputs)),
            files=[
                DebuggedFile(path=path, text=sources.files[path], lines_before=count)
                for path, count in sources.lines_before.items()
            ],
            breakpoints=breakpoints_in(sources),
            findings=[placed(one, sources) for one in distinct.values()],
            stdout=seen.stdout,
            inside=seen.inside,
        )

    def _look(self, problem: Problem, request: DebugRequest, job: ReplayJob, seen: _Seen) -> None:
        captured = capture_literally(problem, job, seen.sources, self.station, on_tick=self.on_tick)
        seen.stdout, recording = (
            without_package_paths(captured.output),
            next(iter(captured.recordings.values()), None),
        )
        if failure := captured.failure or (
            from_remark(recording.failure) if recording and recording.failure else None
        ):
            seen.findings.append(failure)
        if not (recording and recording.calls) or (failure and not recording.calls[0][0].launches):
            return
        question = _question(request, captured, seen.sources, self.room)
        answer = ask_replay(problem, job, question, Debugged, self.station, on_tick=self.on_tick).answer
        if isinstance(answer, Inside):
            said = _FATAL if answer.is_right else _FATAL | _WORTH_SAYING
            caveats = [one for one in recording.caveats if one.code in said]
            seen.inside, faults = answer, [*answer.faults, *caveats]
        elif answer.fault:
            faults = [answer.fault]
        else:
            raise UsageError(answer.usage)
        seen.findings += (from_remark(one) for one in faults if one.code in CODES)


def _question(request: DebugRequest, captured: LiteralCapture, sources: Sources, room: Room) -> DebugJob:
    index = request.element
    return DebugJob(
        inspection=captured.inspection,
        statements=statements_of(sources),
        draw=request.draw,
        config=request.config,
        launch=request.launch,
        program=None if request.program is None else tuple(request.program),
        element=None if index is None else Element(tensor=request.output or "", index=tuple(index)),
        most_programs=room.programs,
        most_bytes=min(
            room.nbytes, int(_SHARE_OF_THE_CHANNEL * captured.replay.task.limits.recording_mib * MIB)
        ),
    )


def _inputs_in_words(problem: Problem, request: DebugRequest, inside: Inside | None, inputs: int) -> str:
    draws = problem.spec.draws
    drawn = draws.get(inside.draw if inside else request.draw or "", next(iter(draws.values()))).description
    if not request.tensors:
        return drawn
    own = f"your own {', '.join(request.tensors)}"
    return own if len(request.tensors) == inputs else f"{own}, and otherwise {drawn}"
