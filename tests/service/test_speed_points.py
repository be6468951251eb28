"""Points for speed are never lost to our own want of a quiet GPU."""

import pytest

from support.course import working
from support.deployment import script, wait_until
from support.homework import Homework, staffed_course
from support.stand_in import StandIn
from support.submissions import RIGHT
from warpgrade import Grader


def timer(*scripts):
    """A grader that answers with these in turn, whatever the file says."""
    left = list(scripts)

    class Timer(StandIn):
        def grade_request(self, data, request, must_make_way):
            return super().grade_request(script(**left.pop(0))["source"], request, must_make_way)

    return Timer


@pytest.fixture
def homework(new_storage):
    with staffed_course(None, **new_storage()) as course:
        homework = Homework(course)
        homework.set(speed_points=4, speed_target=1)
        yield homework


def on_a_gpu(homework, *scripts):
    return working(homework.course.service, timer(*scripts), device="cuda")


def unsettled(homework):
    return int(homework.course.instructor.request("GET", "gradebook/export").headers["Unsettled-Marks"])


def speeds_on_the_board(homework):
    boards = homework.course.ta.get(f"problems/{homework.slug}/leaderboards")
    return [one["speed"] for board in boards for one in board["placings"]]


@pytest.mark.thorough("postgres-wrong", "postgres-disturbed")
@pytest.mark.parametrize(
    ("answers", "score"),
    [
        pytest.param([{"speed": 0.5}], 12, id="timed"),
        pytest.param([{"speed": 9, "disturbed": True}, {"speed": 1}], 14, id="disturbed"),
        pytest.param([{"verdict": "wrong_answer"}], 10, id="wrong"),
    ],
)
def test_a_file_that_was_graded_with_no_gpu_is_timed_when_one_comes(homework, answers, score):
    with working(homework.course.service):
        assert homework.submit(script())["verdict"] == "accepted"
    assert (homework.mark("score", "awaits_time"), unsettled(homework)) == ((10, True), 1)
    with on_a_gpu(homework, *answers):
        wait_until(lambda: not unsettled(homework))
    assert homework.mark("score", "verdict", "attempts_used", "awaits_time") == (score, "accepted", 1, False)


@pytest.mark.thorough("postgres")
def test_an_untimed_attempt_unsettles_a_mark_only_if_it_could_raise_it(homework):
    with working(homework.course.service):
        for speed, expected in ((0.5, 1), (1, 0)):
            homework.submit(script(speed=speed))
            homework.submit(script())
            assert unsettled(homework) == expected


def test_a_rejudge_keeps_the_points_of_an_old_time_but_not_under_the_new_versions_name(homework):
    instructor, disturbed = homework.course.instructor, {"speed": 9, "disturbed": True}
    with on_a_gpu(homework, disturbed, {"speed": 1}):  # a disturbed time is taken again at once
        homework.submit(script())
    assert (homework.mark("score"), speeds_on_the_board(homework), unsettled(homework)) == ((14,), [1], 0)
    homework.publish(**{"reference.py": "# a faster one"})
    with working(homework.course.service):
        rejudge = "rejudges/" + instructor.post(f"problems/{homework.slug}/rejudges")["id"]
        wait_until(lambda: instructor.get(rejudge)["status"] == "ready")
        instructor.post(f"{rejudge}/apply")
    assert (homework.mark("score"), speeds_on_the_board(homework), unsettled(homework)) == ((14,), [], 1)
    with on_a_gpu(homework, {"speed": 0.5}):
        wait_until(lambda: not unsettled(homework))
    assert (homework.mark("score"), speeds_on_the_board(homework)) == ((12,), [0.5])


@pytest.mark.gpu
def test_a_real_gpu_times_what_the_simulator_graded(homework):
    with working(homework.course.service, Grader, sandbox="local", slots=1):
        assert homework.submit({"source": RIGHT}, wait=120)["report"]["timing"]["simulated"]
    assert homework.mark("score", "awaits_time") == (10, True)
    with working(homework.course.service, Grader, sandbox="local", slots=1, device="cuda"):
        wait_until(lambda: not unsettled(homework))
    score, attempts = homework.mark("score", "attempts_used")
    assert 12 < score <= 14
    assert attempts == 1
