"""Several files and hidden cases on a server, with the real grader."""

import io
import zipfile

import pytest

from support.homework import staffed_course
from support.several_files import in_two_files
from support.site import HOSTILE, Page, browsers
from support.submissions import PARTLY_RIGHT_ADD
from support.terminal import Terminal
from warpgrade import Grader
from warpgrade.grading.reading.joining import joined
from warpgrade.problems.archive import unpack, write_folder
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.store.problems import publish

pytestmark = pytest.mark.slow

FILES = in_two_files()
SUBMIT = "problems/vector-add/submissions"


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    with staffed_course(Grader, data=tmp_path_factory.mktemp("files"), slots=1) as course:
        course.student = course.user("student")
        with browsers(course) as course.browser:
            yield course


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def send(course, **body):
    return course.student.request("POST", SUBMIT, params={"mode": "sample", "wait": 60}, **body)


@pytest.mark.parametrize(
    "body",
    [
        {"files": [("file", file) for file in FILES.items()]},
        {"files": {"file": ("lab.zip", zipped(FILES | {"notes.pdf": "%PDF"}))}},
        {"json": {"files": FILES}},
        {"json": {"source": joined(FILES)}},
    ],
    ids=["parts", "zip", "json", "the editor's text"],
)
def test_the_api_takes_several_files_and_gives_them_back(course, body):
    sent = send(course, **body).json()
    assert sent["verdict"] == "accepted"
    source = course.student.request("GET", f"submissions/{sent['id']}/source")
    assert (source.headers["content-type"], members(source.content)) == ("application/zip", FILES)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a.py", "a.py"], "two files named"),
        (["a.py", "../b.py"], "leads out"),
        (["a.pdf", "b.md"], "ends in .py"),
    ],
)
def test_files_that_are_no_submission_are_refused(course, names, words):
    response = send(course, files=[("file", (name, "x")) for name in names])
    assert (response.status_code, words in response.json()["detail"]) == (400, True)


def test_a_folder_is_submitted_and_exported(course, tmp_path):
    write_folder({f"ops/{path}": text for path, text in FILES.items()} | {"demo.py": "1"}, tmp_path / "lab")
    (terminal := Terminal(tmp_path))("login", course.url, "--token", course.student.token)
    assert "ACCEPTED" in terminal("submit", str(tmp_path / "lab"), "--problem", "vector-add").out
    assert members(course.ta.get("class/sources", problem="vector-add", latest=True)) == {
        "student/vector-add.demo.py": "1",
        **{f"student/vector-add.ops.{path}": text for path, text in FILES.items()},
    }


def test_the_pages_show_compare_and_edit_each_file(course):
    name = f"{HOSTILE.replace('/', '')}.py"
    send(course, json={"files": FILES})
    changed = FILES | {"kernels.py": "import os\nos.nothing\n", name: "x = 1\n"}
    sent, browser = send(course, json={"files": changed}).json(), course.browser("student")
    page = browser.open(f"/submissions/{sent['id']}")
    listings = [found["aria-label"] for _, found in page.elements if found.get("class") == "listing"]
    assert listings == [f"Changes to {name}", "Changes to kernels.py", name, "kernels.py", "main.py"]
    (marked,) = (found for _, found in page.elements if "marked" in found.get("class", ""))
    assert ("a", {"href": f"#{marked['id']}"}) in page.elements
    assert (marked["data-number"], "kernels.py, line 2" in page.text, page.live_markup()) == ("2", True, [])

    form = browser.open("/problems/vector-add", submission=sent["id"], load="true").form(
        "/problems/vector-add"
    )
    form["source"] = form["source"][0].replace("\n", "\r\n")
    again = Page(browser.post("/problems/vector-add", **form, mode="sample").text)
    assert "differs from the code graded" not in again.text
    (last, *_) = course.student.get("submissions")
    assert (last["id"] != sent["id"], members(browser.get(f"/submissions/{last['id']}/source").content)) == (
        True,
        changed,
    )


def test_only_staff_learn_what_a_hidden_case_was(course):
    files = find_problem("vector-add").files
    case = '[[cases]]\nname = "tricky"\ngroup = "scaled"\nshape = { N = 77713 }\nscalars = { alpha = -1.0 }\nhidden = true\n'
    toml = files["problem.toml"].replace("alpha = -2.5", "alpha = 2.5") + case
    with course.service.database.writing() as session:
        publish(session, Problem.from_files("secret", files | {"problem.toml": toml}))
    terms = {"title": "Lab", "problems": [{"problem": "secret", "points": 8}], "due_at": "2199-01-01T00:00Z"}
    course.instructor.call("PUT", "assignments/lab", terms | {"credit": "groups"})
    sent = course.student.submit({"source": PARTLY_RIGHT_ADD}, "secret")
    assert course.student.get("assignments/lab")["mine"]["marks"][0]["score"] == 6

    path, browser = f"submissions/{sent['id']}", course.browser("student")
    seen = [course.student.request("GET", path + part).text for part in ("", "/events", "/grades")]
    seen += [browser.get(f"/{path}").text, browser.get("/problems/secret").text]
    assert all("hidden 1" in text for text in seen)
    seen += unpack(course.student.get("problems/secret/archive"))[1].values()
    assert [text for text in seen if "tricky" in text or "77713" in text] == []
    assert "N = 77713, alpha = -1.0" in course.browser("ta").open(f"/{path}").text
    assert unpack(course.ta.get("problems/secret/archive", whole=True))[1]["problem.toml"] == toml
