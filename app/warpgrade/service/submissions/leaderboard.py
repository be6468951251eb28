"""The fastest kernels of a problem, for each model of GPU."""

import hmac
from collections import defaultdict

from pydantic import Field
from sqlalchemy import func, select

from warpgrade.errors import ForbiddenError
from warpgrade.scoring import Baseline, baseline_of, speed_weights
from warpgrade.service.models import Shown
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.store.problems import Versions
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import IS_LATEST_GRADE, Grade, ProblemVersion, Publication, Submission, User

NOISE = 0.025  # the worst spread of one kernel's time that was measured under load
SHOWN = 100


class Placing(Shown):
    rank: int
    name: str
    speed: float = Field(description="The baseline's time ÷ the kernel's.")
    is_you: bool
    user: str | None = Field(description="For staff only.")


class Leaderboard(Shown):
    device: str
    placings: list[Placing]
    baseline: Baseline = Field(description="It is torch where the problem has no reference kernel.")
    weighted_cases: int = Field(
        description="How many cases a speed is the weighted geometric mean of. With 0, it is the largest timed shape's."
    )


def ranks(speeds: list[float]) -> list[int]:
    """For speeds in falling order. Those within the noise of a group's fastest share its rank."""
    found, leader = [], 0
    for position, speed in enumerate(speeds):
        if speed < speeds[leader] * (1 - NOISE):
            leader = position
        found.append(leader + 1)
    return found


class Leaderboards:
    def __init__(self, database: CourseDatabase, versions: Versions, key: bytes) -> None:
        self._database, self._versions, self._key = database, versions, key

    def alias(self, user: User) -> str:
        return "warp-" + hmac.new(self._key, f"alias {user.id}".encode(), "sha256").hexdigest()[:6]

    def of(self, viewer: User, slug: str) -> list[Leaderboard]:
        """The first hundred, and the viewer."""
        with self._database.reading() as session:
            row = visible_problem(session, viewer, slug)
            if not (row.leaderboard or viewer.is_staff):
                raise ForbiddenError("This problem's leaderboard is switched off.")
            live = self._versions.get(session, row.version_id)
            versions = session.scalars(
                select(Publication.version_id).join(ProblemVersion).where(ProblemVersion.slug == slug)
            ).all()
            alike = [one for one in versions if self._versions.get(session, one).grades_as(live)]
            best = (
                select(Grade.device, User, func.max(Grade.speed))
                .select_from(Submission)
                .join(User, User.id == Submission.user_id)
                .join(Grade, IS_LATEST_GRADE)
                .where(
                    Submission.problem == slug, Submission.mode == "full", User.role == "student", User.active
                )
                .where(Grade.speed.is_not(None), Grade.timed_version_id.in_(alike))
                .group_by(Grade.device, User.id)
                .order_by(func.max(Grade.speed).desc(), User.id)
            )
            boards: dict[str, list[tuple[User, float]]] = defaultdict(list)
            for device, user, speed in session.execute(best):
                boards[str(device)].append((user, speed or 0))
        return [
            Leaderboard(
                device=device,
                placings=self._placings(viewer, boards[device]),
                baseline=baseline_of(live),
                weighted_cases=len(speed_weights(live.spec)),
            )
            for device in sorted(boards)
        ]

    def _placings(self, viewer: User, entries: list[tuple[User, float]]) -> list[Placing]:
        ranked = zip(ranks([speed for _, speed in entries]), entries, strict=True)
        return [
            Placing(
                rank=rank,
                name=(user.display_name or user.name) if user.shows_name else self.alias(user),
                speed=round(speed, 3),
                is_you=user.id == viewer.id,
                user=user.name if viewer.is_staff else None,
            )
            for position, (rank, (user, speed)) in enumerate(ranked)
            if position < SHOWN or user.id == viewer.id
        ]
