"""All of the service's parts, over one database."""

import contextlib

from warpgrade.queue import following, reaper
from warpgrade.queue.fleet import Fleet
from warpgrade.queue.jobs import Queue
from warpgrade.queue.routine import Routine
from warpgrade.service.course.adjustments import Adjustments
from warpgrade.service.course.assignments import Assignments
from warpgrade.service.course.gradebook import Gradebook
from warpgrade.service.course.roster import Roster
from warpgrade.service.identity.accounts import Accounts
from warpgrade.service.identity.credentials import Credentials
from warpgrade.service.identity.identities import Identities
from warpgrade.service.identity.merging import Merging
from warpgrade.service.identity.passwords import Passwords
from warpgrade.service.identity.sent_forms import SentForms
from warpgrade.service.problems.catalogue import Catalogue
from warpgrade.service.problems.checks import Checks
from warpgrade.service.problems.history import History
from warpgrade.service.problems.working_copies import WorkingCopies
from warpgrade.service.submissions.insights import Insights
from warpgrade.service.submissions.intake import Intake
from warpgrade.service.submissions.leaderboard import Leaderboards
from warpgrade.service.submissions.reading import Submissions
from warpgrade.service.submissions.rejudges import Rejudges
from warpgrade.service.submissions.workspace_drafts import WorkspaceDrafts
from warpgrade.settings import Settings
from warpgrade.store.database import Database
from warpgrade.store.problems import Versions, publish_bundled


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with contextlib.ExitStack() as stack:
            self.database = database = stack.enter_context(contextlib.closing(Database.of(settings)))
            self.queue = queue = stack.enter_context(contextlib.closing(Queue(database)))
            publish_bundled(database)
            self.fleet, versions = Fleet(database, settings), Versions()
            self.accounts, self.roster = Accounts(database), Roster(database, settings)
            self.identities = Identities(database, settings)
            self.credentials, self.passwords = Credentials(database), Passwords(database)
            self.merging = Merging(database)
            self.catalogue, self.checks = Catalogue(database, versions), Checks(queue, self.fleet)
            self.history, self.working_copies = History(database), WorkingCopies(database)
            self.intake = Intake(settings, queue, self.fleet, versions)
            self.submissions, self.following = Submissions(database), following.Following(database)
            self.assignments, self.adjustments = Assignments(database), Adjustments(database)
            self.gradebook, self.insights = Gradebook(database), Insights(database)
            self.rejudges = Rejudges(queue, self.fleet, versions)
            self.leaderboards = Leaderboards(database, versions)
            self.sent_forms = SentForms(database)
            self.workspace_drafts = WorkspaceDrafts(database)
            self.reaper = reaper.Reaper(queue, self.fleet)
            stack.callback(Routine("reaper", self.reaper, reaper.SECONDS).close)
            stack.callback(Routine("poll for followers", self.following.poll, following.SECONDS).close)
            self._opened = stack.pop_all()

    def close(self) -> None:
        self._opened.close()
