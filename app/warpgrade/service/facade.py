"""All of the service's parts, over one database."""

import contextlib

from warpgrade.queue import following, reaper
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.jobs import Queue
from warpgrade.queue.routine import Routine
from warpgrade.queue.waiting import Waiting
from warpgrade.service.course.adjustments import Adjustments
from warpgrade.service.course.assignments import Assignments
from warpgrade.service.course.courses import Courses
from warpgrade.service.course.erasing import Erasing
from warpgrade.service.course.gradebook import Gradebook
from warpgrade.service.course.merging import Merging
from warpgrade.service.course.moving import Moving
from warpgrade.service.course.new_term import NewTerms
from warpgrade.service.course.roster import Roster
from warpgrade.service.course.users import Users
from warpgrade.service.identity.accounts import Accounts
from warpgrade.service.identity.credentials import Credentials
from warpgrade.service.identity.identities import Identities
from warpgrade.service.identity.passwords import Passwords
from warpgrade.service.identity.sent_forms import SentForms
from warpgrade.service.lms.connections import Connections
from warpgrade.service.lms.room import Lms
from warpgrade.service.marking.comments import Comments
from warpgrade.service.marking.sheets import Sheets
from warpgrade.service.marking.turns import Turns
from warpgrade.service.marking.write_ups import WriteUps
from warpgrade.service.problems.catalogue import Catalogue
from warpgrade.service.problems.checks import Checks
from warpgrade.service.problems.history import History
from warpgrade.service.problems.working_copies import WorkingCopies
from warpgrade.service.submissions.debuggings import SWEEP_SECONDS, Debuggings, sweep
from warpgrade.service.submissions.insights import Insights
from warpgrade.service.submissions.intake import Intake
from warpgrade.service.submissions.leaderboard import Leaderboards
from warpgrade.service.submissions.reading import Submissions
from warpgrade.service.submissions.rejudges import Rejudges
from warpgrade.service.submissions.workspace_drafts import WorkspaceDrafts
from warpgrade.settings import Settings
from warpgrade.store.database import Database
from warpgrade.store.problems import Versions, publish_bundled
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Course


class Service:
    """What belongs to no one course."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with contextlib.ExitStack() as stack:
            self.database = database = stack.enter_context(contextlib.closing(Database.of(settings)))
            self.queue = queue = stack.enter_context(contextlib.closing(Queue(database)))
            publish_bundled(database)
            self.fleet, self.versions = Fleet(database, settings), Versions()
            self.signing_key = database.secret("signing")
            self.accounts, self.identities = Accounts(database), Identities(database, settings)
            self.credentials, self.passwords = Credentials(database), Passwords(database)
            self.courses, self.sent_forms = Courses(database), SentForms(database)
            self.new_terms, self.moving, self.erasing = NewTerms(database), Moving(queue), Erasing(database)
            self.lms = stack.enter_context(contextlib.closing(Lms(queue, self.signing_key)))
            self.following, self.waiting = following.Following(database), Waiting(database)
            self.reaper = reaper.Reaper(queue, self.fleet)
            stack.callback(Routine("reaper", self.reaper, reaper.SECONDS).close)
            stack.callback(Routine("poll for followers", self.following.poll, following.SECONDS).close)
            stack.callback(Routine("poll for waiters", self.waiting.poll, following.SECONDS).close)
            stack.callback(Routine("sweep of debugger runs", lambda: sweep(database), SWEEP_SECONDS).close)
            self._opened = stack.pop_all()

    def within(self, course: Course) -> "CourseService":
        return CourseService(self, course)

    def end_waits(self) -> None:
        self.following.close()
        self.waiting.close()

    def close(self) -> None:
        self._opened.close()


class CourseService:
    """One course's parts, made afresh for each request. Their database shows them nothing of another course."""

    def __init__(self, deployment: Service, course: Course) -> None:
        self.deployment, self.course = deployment, course
        self.settings = settings = deployment.settings
        self.database = database = CourseDatabase(deployment.database, course)
        queue, fleet, versions = deployment.queue, deployment.fleet, deployment.versions
        self.users, self.roster = Users(database), Roster(database, settings)
        self.merging, self.connections = Merging(database), Connections(database)
        self.catalogue, self.checks = Catalogue(database, versions), Checks(database, queue, fleet)
        self.history, self.working_copies = History(database), WorkingCopies(database)
        self.intake = Intake(settings, database, queue, fleet, versions)
        self.submissions, self.workspace_drafts = Submissions(database), WorkspaceDrafts(database)
        self.assignments, self.adjustments = Assignments(database), Adjustments(database)
        self.gradebook, self.insights = Gradebook(database), Insights(database)
        self.sheets, self.turns = Sheets(database), Turns(database)
        self.write_ups, self.comments = WriteUps(database), Comments(database)
        self.rejudges = Rejudges(database, queue, fleet, versions)
        self.debuggings = Debuggings(database, queue, versions)
        self.leaderboards = Leaderboards(database, versions, deployment.signing_key.encode())
