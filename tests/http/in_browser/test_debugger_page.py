"""The debugger in Chromium, with real grading: two mistakes are found with nothing else."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import DESKTOP, PHONE, follow, never_says, press, says, serious_findings
from support.debugging import STOPS_EARLY, WRONG_BOUND, debug, row_sum
from support.server import warpgrade
from support.site import HOSTILE
from support.submissions import RIGHT_ADD, edit, line_of
from warpgrade import Grader
from warpgrade.http.pages.debugger_file import as_one_file

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture(scope="module")
def make_grader():
    class Unsearching(Grader):
        """Or the case that opens would depend on whether the search had shrunk it yet."""

        def search(self, data, problem, report, on_tick):
            return report

    return lambda settings: Unsearching(settings.model_copy(update={"slots": 1}))


@pytest.fixture
def opened(course, visit, request):
    """Submits a file as a new student, and opens the debugger from its report."""

    def open_debugger(source, problem, mode="full", **options):
        student = course.user(f"student_{request.node.name[5:40]}")
        submission = student.submit({"source": source}, problem, mode=mode)
        page = visit(student.name, f"/submissions/{submission['id']}", **options)
        follow(page, "Open the debugger")
        expect(page.locator("#panes")).to_be_visible()
        return page

    return open_debugger


@pytest.fixture
def offline(course, tmp_path):
    """Opens a file with no network."""
    faults = []
    with course.chromium.new_context(viewport=DESKTOP, offline=True) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda message: faults.append(message.text))
        context.on("request", lambda sent: sent.url.startswith(("file:", "data:")) or faults.append(sent.url))

        def open_file(html=None):
            if html:
                (tmp_path / "debug.html").write_text(html)
            page = context.new_page()
            page.goto((tmp_path / "debug.html").as_uri())
            expect(page.locator("#panes")).to_be_visible()
            return page

        yield open_file
    assert not faults


def on_the_map(page, name, *keys):
    page.get_by_role("application", name=name, exact=True).focus()
    for key in keys:
        page.keyboard.press(key)


def current_line(page):
    return page.locator("#source [aria-current]").first


def another_case(page, **fields):
    page.get_by_text("Another case").click()
    for label, text in fields.items():
        page.get_by_label(f"Your own {label}").fill(text)
    press(page, "Run")


def test_a_causal_loop_that_stops_early_is_found_by_keyboard(opened):
    page = opened(STOPS_EARLY, "attention")
    says(page, "The case causal", "#case")
    # The first half of each program's rows is right, and the second is not.
    on_the_map(page, "Map of out", "Shift+Home", *["Shift+ArrowDown"] * 12, "ArrowUp")
    says(page, "out[0, 95, 0]Right", "#element")
    says(page, "k[0, 0:96, 0:64]", "#element")
    # The next query must see one more key, and sees the same.
    page.keyboard.press("ArrowDown")
    says(page, "out[0, 96, 0]", "#element")
    says(page, "k[0, 0:96, 0:64]", "#element")
    page.keyboard.press("Enter")
    says(page, f"program (1, 0) on line {line_of('tl.store', STOPS_EARLY)}", "#element")
    expect(current_line(page)).to_contain_text("tl.store")
    page.keyboard.press("b")
    says(page, "The loop ends after 3 turns: it is range(0, 96, 32).", "#tiles")
    expect(page.get_by_role("button", name="Pin queries")).to_contain_text("64 to 127")
    for turn in (3, 2, 1):
        page.keyboard.press("Shift+B")
        says(page, f"turn {turn} of 3", "#position")
    page.keyboard.press("b")
    says(page, "end = 96", "#tiles")
    expect(current_line(page)).to_have_attribute("data-number", str(line_of("end =", STOPS_EARLY)))
    assert serious_findings(page) == []


def test_a_wrong_bound_is_found_at_a_shape_of_ones_own_and_staff_see_the_same(opened, visit):
    page = opened(WRONG_BOUND, "matmul", color_scheme="dark")
    another_case(page, shape="M=0")
    says(page, "M must be a whole number, from 1.", "#refusal")
    page.get_by_label("Your own shape").fill("M=4, N=10, K=40")
    page.get_by_label("Your own tensors").fill(f"a = {[[1] * 40] * 4}\nb = {[[1] * 10] * 40}")
    press(page, "Run")
    says(page, "Your own case M=4 N=10 K=40", "#case")
    the_map = page.get_by_role("application", name="Map of c")
    box = the_map.bounding_box()
    the_map.click(position={"x": box["width"] - 10, "y": box["height"] - 10})
    says(page, "c[3, 9]WrongYours10Expected40", "#element")
    # Of 40 terms, it has as many as there are columns.
    expect(page.get_by_role("list", name="Where it came from").locator("code")).to_have_text(
        ["a[3, 0:10]", "b[0:10, 9]"]
    )
    press(page, "Compare with what the right value rests on")
    says(page, "The right value rests on b[0:40, 9].", "#element")
    for text, words in (("a = tl.load", "a[0:4, 0:32] is read"), ("b = tl.load", "b[0:10, 0:10] is read")):
        page.get_by_role("button", name=f"Go to line {line_of(text, WRONG_BOUND)},").click()
        says(page, words, "#tiles")
    press(page, "Next turn")
    says(page, "Nothing is read. 2,048 of 2,048 lanes are masked off, and they point at", "#tiles")
    expect(current_line(page)).to_contain_text("terms[:, None] < N")
    assert serious_findings(page) == []

    staff = visit("ta", page.url, viewport=PHONE)
    says(staff, "c[3, 9]Wrong", "#element")
    assert staff.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_program_that_was_not_kept_is_one_click_away(opened):
    page = opened(
        edit("a + alpha * b", "a + b", "1024", "64", source=RIGHT_ADD),
        "vector-add",
        "sample",
    )
    on_the_map(page, "Map of out", "Shift+End", "Shift+ArrowUp")
    press(page, "Open that program")
    expect(page.get_by_label("Program", exact=True).locator("option:checked")).to_have_text("38")
    says(page, "Store to out", "#tiles")


def test_the_command_writes_one_file_in_which_hostile_text_stays_text(offline, tmp_path):
    text = f"{HOSTILE}</script><!--"
    source = edit(
        "mask=inside)",
        "mask=None)",
        "add_kernel[",
        f"print({text!r})  # {text!r}\nadd_kernel[",
        source=RIGHT_ADD,
    )
    (tmp_path / "add.py").write_text(source)
    flags = (
        "--problem",
        "vector-add",
        "--shape",
        "N=1000",
        "--device",
        "sim",
        "--html",
        tmp_path / "debug.html",
    )
    assert warpgrade("debug", tmp_path / "add.py", *flags).returncode == 1
    page = offline()
    says(page, "Out of bounds: 24 lanes went to a[1000:1024]", "#tiles")
    on_the_map(page, "Load from a, as a tile", "ArrowLeft")
    says(page, ", at a[999]", "#tiles")
    says(page, text, "#prints")
    expect(page.locator("#planted, img")).to_have_count(0)


MOVES = """
    at = tl.arange(0, 8)
    values = tl.load(x + row * N + at, at < N, other=-float("inf"))
    tl.store(out + row, tl.sum(tl.where(at == 2, %s, 0.0)))"""


@pytest.mark.parametrize(
    ("expression", "elements"),
    [
        ("tl.cumsum(values, 0)", "0:3"),
        ("tl.cumsum(values, 0, reverse=True)", "2:6"),
        ("tl.reshape(tl.trans(tl.reshape(values, 2, 4)), 8)", "1"),
        ("tl.gather(values, 7 - at, 0) + values", "2 and 5"),
    ],
)
def test_an_element_is_followed_back_through_moves_and_scans(sim, offline, expression, elements):
    page = offline(
        as_one_file(debug(sim, row_sum(MOVES % expression), "row-sum", shape="M=2,N=6", element="[1]"))
    )
    expect(page.get_by_role("list", name="Where it came from").locator("summary code")).to_have_text(
        [f"x[1, {elements}]"]
    )
    expect(page.get_by_role("button", name="Pin values")).to_contain_text(re.compile("2 −∞, 2 masked"))
    never_says(page, "not kept")
