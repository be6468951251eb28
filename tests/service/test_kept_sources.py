"""What is stored of a large file, by each way in."""

import hashlib
import json

import pytest

from support.course import in_process
from support.site import browsers
from support.submissions import RIGHT, outcome

SUBMIT = "problems/softmax/submissions"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    with in_process(None, data=tmp_path_factory.mktemp("kept")) as course, browsers(course) as course.browser:
        course.student = course.user("student")
        yield course


def last_kept(course):
    return course.student.get(f"submissions/{course.student.get('submissions')[0]['id']}/source")


@pytest.mark.parametrize("way", ["file", "json", "page", "text area"])
def test_a_file_over_the_limit_is_not_stored_and_gets_the_same_report(course, sim, way):
    text, browser = f"# {way}\n" + "#" * 2**18, course.browser("student")
    page = {"mode": "full", "headers": {"Accept": "*/*"}}
    response = {
        "file": lambda: course.student.request("POST", SUBMIT, files={"file": text}),
        "json": lambda: course.student.request("POST", SUBMIT, json={"source": text}),
        "page": lambda: browser.post("/problems/softmax", files={"file": ("a.py", text)}, **page),
        "text area": lambda: browser.post("/problems/softmax", files={"source": (None, text)}, **page),
    }[way]()
    assert response.status_code == 202
    kept = last_kept(course)
    assert (len(kept) < 300, hashlib.sha256(text.encode()).hexdigest() in kept.decode()) == (True, True)
    report = sim.grade(kept)
    assert outcome(report) == ("invalid_submission", "file-too-large")
    assert report.findings == sim.grade(text).findings


def test_a_file_at_the_limit_is_stored_as_sent(course):
    course.student.submit({"source": "#\r\n#" * 2**16}, wait=0)
    assert last_kept(course) == b"#\r\n#" * 2**16


def test_a_notebook_is_stored_without_its_outputs(course):
    prose = {"cell_type": "markdown", "metadata": {}, "source": ["My answer."]}
    code = {"cell_type": "code", "metadata": {}, "source": RIGHT, "execution_count": None, "outputs": []}
    picture = "x" * 1_000_000
    cells = [prose | {"source": picture}, prose, code | {"outputs": [{"data": {"image/png": picture}}]}]
    course.student.submit({"source": json.dumps({"cells": cells})}, wait=0)
    assert json.loads(last_kept(course))["cells"] == [prose, code]


def test_an_idempotency_key_still_tells_large_files_apart(course):
    def send(letter):
        headers = {"Authorization": f"Bearer {course.student.token}", "Idempotency-Key": "one"}
        return course.client.post(f"/api/v1/{SUBMIT}", files={"file": letter * 300_000}, headers=headers)

    assert send("a").json()["id"] == send("a").json()["id"]
    assert send("b").status_code == 409
