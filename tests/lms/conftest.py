import contextlib

import pytest

from support import lms as mocks
from support.course import in_process
from support.lms_term import Term
from support.site import browsers
from warpgrade.service.lms import courier, errand, outbox


@pytest.fixture(scope="module")
def server(new_storage):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(courier, "SECONDS", 0.05)
        patch.setattr(errand, "_REST_FACTOR", 0)
        patch.setattr(errand, "_OUTAGE_SECONDS", (0.1, 0.2))
        patch.setattr(outbox, "_PASSING_SECONDS", (0.1, 0.2))
        with in_process(**new_storage()) as server, browsers(server) as server.browser:
            server.admin = server.user("instructor_admin")
            yield server


@pytest.fixture
def term(server):
    with contextlib.ExitStack() as stack:

        def make(kind="canvas", **choices):
            made = Term(server, stack.enter_context(mocks.running(kind, server.url)), **choices)
            stack.callback(made.close)
            return made

        yield make
