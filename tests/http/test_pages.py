"""The pages without scripts, over HTTP, with a stand-in grader."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.course import in_process
from support.deployment import script, wait_until
from support.site import HOSTILE, Page, browsers
from support.submissions import problem
from warpgrade.http.pages import listings, prose
from warpgrade.http.pages.routes.sign_in import local_path
from warpgrade.problems.folder import Problem, bundled_slugs, find_problem
from warpgrade.store.problems import publish

PASSWORD = {"password": "a long password", "repeated": "a long password"}


@pytest.fixture(scope="module")
def course(new_storage):
    with in_process(**new_storage()) as course, browsers(course) as course.browser:
        course.instructor = course.user("instructor")
        course.staff = course.browser("instructor")
        yield course


def assign(course, slug, problem="softmax", **terms):
    fields = {"title": slug, "due_at": "2199-01-01T00:00", f"points.{problem}": "10"} | terms
    return course.staff.post("/course/new-assignment", short_name=slug, problem=problem, **fields)


def test_an_invitation_a_sign_out_and_a_sign_in_that_returns_to_its_page(course):
    shown = Page(course.staff.post("/course/people", name="Zoë", role="student").text)
    link, browser = re.search(r"http\S+/join/\S+", shown.text)[0], course.browser()
    assert "passwords differ" in browser.post(link, **PASSWORD | {"repeated": "another"}).text
    joined = browser.post(link, **PASSWORD)
    assert joined.url.path == "/"
    assert all(flag in joined.history[0].headers["set-cookie"] for flag in ("HttpOnly", "SameSite=lax"))
    assert browser.get(link).status_code == 404
    secret = browser.client.cookies["warpgrade_session"]
    assert "You are signed out." in browser.post("/sign-out").text
    assert course.service.deployment.credentials.identify(secret, "session") is None
    form = browser.open("/problems/softmax", tab="history")
    assert browser.post("/sign-in", name="zoë", password="wrong").status_code == 401
    back = browser.post("/sign-in", name="zoë", next=form.value("next"), **PASSWORD)
    assert back.url.raw_path == b"/problems/softmax?tab=history"


@pytest.mark.parametrize(
    "path", ["//a.example", "/\\a.example", "https://a.example", "/\t/a.example", "/a\n", ""]
)
def test_a_sign_in_never_leads_to_another_site(path):
    assert local_path(path) == "/"


def test_behind_https_the_cookies_are_secure_and_bound_to_the_host(tmp_path):
    with in_process(None, data=tmp_path, public_url="https://grader.example") as course:
        link = course.service.deployment.credentials.link_for(
            course.service.users.add("one", "student").account
        ).path
        form = course.client.get(link)
        headers = {"Cookie": form.headers["set-cookie"].partition(";")[0]}
        joined = course.client.post(
            link, data={"csrf": Page(form.text).value("csrf"), **PASSWORD}, headers=headers
        )
    assert joined.status_code == 303
    for cookie in (form.headers["set-cookie"].lower(), joined.headers["set-cookie"].lower()):
        assert cookie.startswith("__host-")
        assert {"secure", "httponly", "samesite=lax", "path=/"} <= set(cookie.split("; "))


def test_a_form_from_elsewhere_is_refused_even_with_a_token(course):
    for site in ("cross-site", "same-site"):
        assert course.staff.post("/account/name", headers={"Sec-Fetch-Site": site}).status_code == 403
    assert course.staff.post("/account/name", csrf=course.browser().csrf).status_code == 403
    assert course.staff.post("/account/name", headers={"Sec-Fetch-Site": "same-origin"}).status_code == 200


def test_the_content_policy_allows_nothing_inline_or_foreign(course):
    policies = [course.staff.get(path).headers["content-security-policy"] for path in ("/", "/", "/nowhere")]
    assert len(set(policies)) == 3
    for policy in policies:
        assert "default-src 'none'; script-src 'self';" in policy
        assert set(re.findall(r"'[a-z-]+'|\*|https?:|data:", policy)) == {"'none'", "'self'"}


def test_a_text_area_or_a_file_submits_and_a_second_click_is_the_same_submission(course):
    student, browser = course.user("student_plain"), course.browser("student_plain")
    key, source = (
        browser.open("/problems/row-sum").value("form_key"),
        "\r\n" + script(verdict="wrong_answer")["source"],
    )
    first, second = (
        browser.post("/problems/row-sum", mode="full", form_key=key, source=source) for _ in range(2)
    )
    assert first.url == second.url
    assert "The stand-in says wrong_answer." in first.text
    assert ">\n\n{&#34;verdict" in first.text
    sent = browser.post(
        "/problems/row-sum", {"file": ("mine.py", b"{}")}, mode="sample", form_key=key, source=source
    )
    assert "The example passed" in sent.text
    assert [one["file_name"] for one in student.get("submissions")] == ["mine.py", None]


def test_a_refusal_or_an_ended_session_hands_the_code_back(course):
    course.user("student_late")
    assign(course, "once", "matmul", max_attempts="1")
    browser = course.browser("student_late")
    browser.post("/problems/matmul", mode="full", source="{}")
    refused = browser.post("/problems/matmul", mode="full", source="my_hard_work")
    assert (refused.status_code, "used all 1 attempts" in refused.text) == (403, True)
    del browser.client.cookies["warpgrade_session"]
    ended = browser.post("/problems/matmul", mode="full", source="my_hard_work")
    assert (ended.status_code, "your session has ended" in ended.text) == (401, True)
    assert all("my_hard_work</textarea>" in response.text for response in (refused, ended))


def test_an_assignments_form_keeps_what_was_typed_and_what_was_stored(course):
    terms = {"time_zone": "America/New_York", "due_at": "2198-07-01T23:59", "late_percent_per_day": "12.5"}
    refused = assign(course, "kept", "layer-norm", **terms)
    assert (refused.status_code, "needs “Days that late work is taken”" in refused.text) == (400, True)
    assert {name: Page(refused.text).value(name) for name in terms} == terms
    assign(course, "kept", "layer-norm", **terms, late_days="2")
    stored = course.instructor.get("assignments/kept")["terms"]
    assert (stored["due_at"], stored["late_percent_per_day"]) == ("2198-07-02T03:59:00Z", 12.5)
    assert "already an assignment" in assign(course, "kept").text
    inputs = [
        found for tag, found in course.staff.open("/course/assignments/kept/edit").elements if tag == "input"
    ]
    fields = {
        one["name"]: one.get("value", "") for one in inputs if one["type"] != "checkbox" or "checked" in one
    }
    course.staff.post("/course/assignments/kept/edit", **fields).raise_for_status()
    assert course.instructor.get("assignments/kept")["terms"] == stored


def test_a_roster_its_invitations_adjustments_and_exports(course):
    staff, roster = course.staff, "Login;Name;Email\nr1;=First;r1@example.edu\nr2;Second;r2@example.edu\n"
    assert "2 added" in staff.post("/course/roster", {"file": ("roster.csv", roster)}).text
    links = {
        row["login"]: row["link"]
        for row in csv.DictReader(io.StringIO(staff.post("/course/invitations").text))
    }
    assert staff.post("/course/invitations").status_code == 409
    assign(course, "marked", "attention")
    (student := course.browser()).post(links["r1"], **PASSWORD)
    sent = student.post("/problems/attention", mode="full", source="{}").url.params["submission"]
    here = "/course/assignments/marked"
    assert (
        "no user named r3"
        in staff.post(f"{here}/extensions", user="r3", extra_attempts="1", reason="Ill").text
    )
    staff.post(f"{here}/extensions", user="r1", due_at="2199-02-01T12:00", reason="Ill").raise_for_status()
    staff.post(
        f"{here}/overrides", user="r2", problem="attention", score="0", reason="Copied"
    ).raise_for_status()
    assert "with your extension" in student.open("/").text

    def scores():
        rows = csv.reader(io.StringIO(staff.get("/course/gradebook/export", assignment="marked").text))
        return {row[0]: row[1:] for row in rows}

    assert {"'=First", "10"} <= set(scores()["r1"])
    assert "0" in scores()["r2"]
    worksheet = """Identifier,Full name,Email address,Grade,Maximum Grade,Last modified (grade)
Participant 1,First,r1@example.edu,,10,-
Participant 2,Other,other@example.edu,,10,-
"""
    files, moodle = {"file": ("worksheet.csv", worksheet)}, "/course/gradebook/moodle?assignment=marked"
    assert "No student here fits" in staff.post(moodle, files).text
    assert re.search(r"r1@example.edu\W+10", staff.post(moodle, files, skips_unmatched="on").text)
    asked = Page(staff.post(f"/submissions/{sent}/return", reason="Wrong file").text)
    staff.post(
        f"/submissions/{sent}/return", reason="Wrong file", confirmed=asked.value("confirmed")
    ).raise_for_status()
    assert "10" not in scores()["r1"]
    assert all(reason in staff.open(here).text for reason in ("Ill", "Copied", "Wrong file"))


def test_times_the_chart_and_the_ptx_of_a_gpus_grade(course, gpu_reports):
    student, browser = course.user("student_timed"), course.browser("student_timed")
    full, profile = (
        student.submit(script(report=gpu_reports[mode]), "softmax-online")["id"]
        for mode in ("full", "profile")
    )
    text = browser.open(f"/submissions/{full}").text
    assert all(f"{time['us']:,.1f} µs" in text for time in gpu_reports["full"]["timing"]["kernels"])
    assert all(words in text for words in ("Your kernel", "Reference", "Ceiling", "Occupancy"))
    assert "no times" not in text
    assert "ld.global" in browser.open(f"/submissions/{profile}").text
    light, dark = (
        browser.get(f"/submissions/{profile}/chart.png", dark=dark).content for dark in (False, True)
    )
    assert light[:4] == dark[:4] == b"\x89PNG" and light != dark
    assert browser.get(f"/submissions/{full}/chart.png").status_code == 404


def test_users_text_shows_as_text_on_every_page(course, gpu_reports):
    files = problem("vector-add").files
    title = {
        "problem.toml": re.sub(
            "title = .*", lambda _: f"title = {json.dumps(HOSTILE)}", files["problem.toml"], count=1
        )
    }
    texts = dict.fromkeys(
        ("statement.md", "background.md", "walkthrough.md", "starter.py", "reference.py"), HOSTILE
    )
    with course.service.database.writing() as session:
        publish(session, first := Problem.from_files("hostile", files))
        publish(session, Problem.from_files("hostile", files | texts | title))
    staff, student = course.staff, course.user(HOSTILE, "student")
    user_id = student.get("me")["id"]
    staff.post(f"/course/people/{user_id}", display_name=HOSTILE, active="on").raise_for_status()
    staff.post("/course/problems/hostile", released="on", leaderboard="on").raise_for_status()
    assign(course, "hostile", "hostile", title=HOSTILE).raise_for_status()
    student.call("PATCH", "me", {"shows_name": True})
    student.post("tokens", {"label": HOSTILE})
    for text in (HOSTILE, "A newer draft"):
        course.browser(HOSTILE).post("/problems/hostile/draft", source=text, tab="one").raise_for_status()
    finding = {"code": "a", "severity": "error", "line": 1} | dict.fromkeys(
        ("message", "hint", "source_line", "fix"), HOSTILE
    )
    failure = {"case": "a", "shape": {}} | dict.fromkeys(
        ("inputs", "reproduce", "tensor", "actual", "expected"), HOSTILE
    )
    wrong = {"verdict": "wrong_answer", "findings": [finding], "failure": failure, "summary": f"`{HOSTILE}`"}
    report = gpu_reports["full"] | wrong | {"stdout": HOSTILE, "run_result": HOSTILE}
    student.submit(script(speed=1), "hostile")
    for number in range(3):
        upload = {
            "file": (HOSTILE.replace('"', ""), json.dumps({"name": f"{HOSTILE}{number}", "report": report}))
        }
        sent = student.request("POST", "problems/hostile/submissions?wait=60", files=upload).json()["id"]
    staff.post(
        "/course/assignments/hostile/overrides", user=HOSTILE, problem="hostile", score="1", reason=HOSTILE
    )
    rejudge = course.instructor.post("problems/hostile/rejudges")["id"]
    wait_until(lambda: course.instructor.get(f"rejudges/{rejudge}")["status"] == "ready")
    own = ["/", "/account", "/submissions", f"/submissions/{sent}"]
    own += [
        f"/problems/hostile?tab={tab}"
        for tab in ("statement", "background", "history", "drafts", "walkthrough", "leaderboard")
    ]
    staffs = [
        "problems",
        "problems/hostile",
        "problems/hostile/edit",
        "people",
        f"people/{user_id}",
        "class",
        "gradebook",
    ]
    staffs += [
        "assignments",
        "assignments/hostile",
        "assignments/hostile/edit",
        "gradebook?assignment=hostile",
        "gradebook/canvas",
        "gradebook/moodle",
        f"problems/hostile/versions/{first.version}",
    ]
    responses = [*map(course.browser(HOSTILE).get, own), *(staff.get(f"/course/{path}") for path in staffs)]
    responses += [
        staff.get("/submissions", user=HOSTILE),
        staff.get("/course/new-problem", slug=HOSTILE),
        staff.post("/course/people", name=HOSTILE),
        staff.post(
            "/course/problems/hostile/edit", path=HOSTILE, text=HOSTILE, new_name=HOSTILE, check="yes"
        ),
        staff.post("/course/preview", text=HOSTILE),
        staff.post(f"/course/people/{user_id}", display_name=HOSTILE),
        staff.get("/course/gradebook", search=HOSTILE),
        course.browser().post("/problems/hostile", source=HOSTILE),
    ]
    for response in responses:
        page = Page(response.text)
        assert (page.live_markup(), "<script>alert(1)</script>" in page.text) == ([], True), response.url
        assert "<code>" not in page.text


@pytest.mark.parametrize("text", ["\0", "\udc80", "9" * 5000, "-1", "nan", "1e999"])
def test_odd_text_in_any_form_is_no_server_error(course, text):
    names = "name display_name email role label days user reason due_at score problem extra_attempts slug short_name title"
    names += " time_zone max_attempts mode assignment source form_key path text new_path base"
    names += " check_id copy_id tab into password repeated old next"
    parts = (
        f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n' for name in ["csrf", *names.split()]
    )
    values = [course.staff.csrf, *[text] * 99]
    body = "".join(part + value + "\r\n" for part, value in zip(parts, values, strict=False)) + "--b--\r\n"
    assign(course, "odd", "cross-entropy")
    paths = [
        "/course/people",
        "/course/new-assignment",
        "/course/preview",
        "/course/problems",
        "/account/tokens",
    ]
    paths += [
        "/course/assignments/odd/extensions",
        "/course/assignments/odd/overrides",
        "/course/problems/a/edit",
        "/course/problems/a/autosave",
        "/course/people/1/merge",
        "/course/gradebook/moodle",
        "/problems/softmax/draft",
    ]
    for path in [*paths, "/problems/softmax", "/sign-in", "/course/problems/softmax/rejudges"]:
        headers = {"Content-Type": "multipart/form-data; boundary=b; charset=utf-7"}
        assert (
            course.staff.client.post(path, content=body.encode("utf-7"), headers=headers).status_code < 500
        ), path


@pytest.mark.parametrize("slug", bundled_slugs())
def test_every_bundled_formula_is_rendered(slug):
    for name, text in find_problem(slug).files.items():
        if name.endswith(".md"):
            html = prose.to_html(text)
            assert "bad-formula" not in html
            assert not re.search(r"\$|<m\w+>\\", html), name


PIECES = st.sampled_from(
    [
        HOSTILE,
        *[
            "$",
            "$$",
            "`",
            "```",
            "{",
            "}",
            "[",
            "]",
            "(",
            ")",
            "|",
            "|:-:|",
            "\n",
            "\n\n",
            "#",
            "!",
            "&lt;",
            "&#60;",
            "<",
            ">",
            "javascript:alert(1)",
            "x",
        ],
    ]
    + [
        rf"\{name}{{"
        for name in ("text", "href", "style", "class", "color", "hspace", "mathbf", "operatorname", "def")
    ]
)


@given(
    st.lists(PIECES, max_size=12).map("".join),
    st.sampled_from(["{}", "${}$", "$\\text{{{}}}$", "[a]({})", "```{}\n"]),
)
def test_no_markdown_or_formula_becomes_live_markup(text, frame):
    assert Page(prose.to_html(frame.format(text))).live_markup() == []


SOURCES = st.lists(st.sampled_from([*"ab\n\n'\"#\\\t\f\u2028<&", '"""']), max_size=40).map("".join)


@given(SOURCES, SOURCES)
def test_a_listing_keeps_every_line_in_its_place(before, after):
    lines = after.removesuffix("\n").split("\n")
    assert [Page(f"{html}<i>").text for html in listings.highlighted_lines(after)] == lines
    changes = listings.compare(before, after)
    assert bool(changes) == (before.removesuffix("\n") != after.removesuffix("\n"))
    assert all(
        Page(f"{one.html}<i>").text == lines[one.number - 1]
        for one in changes
        if one.kind in ("added", "same")
    )


def test_a_huge_file_is_shown_in_part_and_not_compared():
    assert len(listings.highlighted_lines("\n" * 200_000)) == listings.MAX_LINES
    assert listings.compare("a", "\n" * 200_000) is None


@pytest.mark.internals
def test_the_editor_completes_only_names_that_triton_has():
    import triton.language as tl

    names = json.loads((Path(__file__).parents[2] / "editor/src/triton.json").read_text())
    assert [name for name in names if not hasattr(tl, name)] == []


def test_an_escaped_underscore_in_a_formulas_text_shows_as_one():
    assert "<mtext>home_x</mtext>" in prose.to_html(r"$\text{home\_x}$")
