"""The outbox is in the database alone."""

from support import lms as mocks
from support.course import in_process, working
from support.deployment import script, wait_until
from support.lms_term import Term
from support.site import browsers
from warpgrade import Settings
from warpgrade.store.backup import back_up, restore


def test_a_mark_that_waits_on_an_outage_is_sent_by_a_server_restored_from_the_backup(tmp_path):
    first, second = ({"data": tmp_path / name} for name in ("first", "second"))
    with mocks.running("canvas", "") as lms:
        with in_process(**first) as server, browsers(server) as server.browser:
            server.user("instructor_admin")
            lms.site, lms.interfere = server.url.rstrip("/"), lambda path: "/scores" in path and (503, "")
            term = Term(server, lms)
            term.person("ada").submit(script(), term.homework.slug)
            wait_until(lambda: term.status["fault"] and term.is_idle(), 30)
            keys = server.client.get("/lti/jwks.json").json()
        back_up(Settings(**first), tmp_path / "backup")
        restore(Settings(**second), tmp_path / "backup")
        assert lms.scores == []
        with in_process(None, **second) as server:
            lms.site, lms.interfere = server.url.rstrip("/"), lambda path: None
            assert server.client.get("/lti/jwks.json").json() == keys
            with working(server.service):
                wait_until(lambda: lms.grade("ada") == (10, 10), 30)
