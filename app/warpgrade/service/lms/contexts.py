"""Which course an LMS's course is connected to, and what launches teach us about it."""

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from warpgrade.lti.messages import Launch
from warpgrade.service.models import made_one_line
from warpgrade.store.scope import across_courses
from warpgrade.store.tables import Assignment, LmsColumn, LmsContext, now


def connected(session: Session, platform_id: int, launch: Launch) -> LmsContext | None:
    query = select(LmsContext).filter_by(platform_id=platform_id, key=launch.context.id, is_connected=True)
    with across_courses(session):
        return session.scalar(query)


def lock_contexts(session: Session, which: ColumnElement[bool]) -> None:
    """An errand locks its context before any other row. Whoever did so in another order could deadlock with it."""
    session.execute(select(LmsContext.id).where(which).order_by(LmsContext.id).with_for_update())


def title_of(launch: Launch) -> str:
    return made_one_line(launch.context.title or launch.context.label or launch.context.id)


def learn_column(session: Session, context: LmsContext, url: str, slug: str, *, replaces: bool) -> None:
    """A column may be pointed at another assignment later. Only a launch tells that, and so `replaces`."""
    assignment_id = session.scalar(select(Assignment.id).where(Assignment.slug == made_one_line(slug)))
    column = session.scalar(select(LmsColumn).filter_by(context_id=context.id, url=url))
    if assignment_id and column is None:
        session.add(LmsColumn(context_id=context.id, url=url, assignment_id=assignment_id))
    elif assignment_id and column and replaces:
        column.assignment_id = assignment_id


def learn(session: Session, context: LmsContext, launch: Launch) -> None:
    """At each launch, since a copied course keeps its links and gets new columns."""
    context.title, grades = title_of(launch), launch.grades
    roster_url = (launch.roster and launch.roster.context_memberships_url) or context.roster_url
    columns_url = (grades and grades.lineitems) or context.columns_url
    if (roster_url and not context.roster_url) or (columns_url and not context.columns_url):
        context.roster_due_at = now()
    context.roster_url, context.columns_url = roster_url, columns_url
    if grades and grades.lineitem and launch.assignment and not launch.is_picking:
        learn_column(session, context, grades.lineitem, launch.assignment, replaces=True)
