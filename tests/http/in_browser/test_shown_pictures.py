"""A problem's pictures show to those who may read its prose, and can do nothing else."""

import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.browser import press, says, serious_findings, sign_in_as, upload, write
from support.pictures import SVG, held, raster
from warpgrade.problems.archive import MAX_PICTURE_BYTES, unpack

pytestmark = [pytest.mark.browser, pytest.mark.slow]

HOSTILE = """<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30" onload="this.id = 'ran'">
<script>document.documentElement.id = "ran"; fetch("/planted")</script>
<style>@import "/planted.css"; rect { fill: rgb(1, 2, 3) }</style>
<rect width="9" height="9"/><image href="/planted.png" width="9" height="9"/>
<foreignObject><iframe xmlns="http://www.w3.org/1999/xhtml" src="/planted.html"/></foreignObject>
</svg>"""


def is_drawn(image, width=40):
    expect(image).to_have_js_property("naturalWidth", width)


def test_a_picture_is_as_secret_as_its_prose(homework, visit):
    prose = {"statement.md": "![Task](img/task.png)", "walkthrough.md": "![Answer](answer.svg)"}
    homework.publish(**prose, **{"img/task.png": held(raster()), "answer.svg": SVG})
    page, path = visit(homework.student.name, "/"), f"/problems/{homework.slug}"

    def served():
        names = ("img/task.png", "answer.svg", "reference.py", "statement.md")
        return [name for name in names if page.request.get(f"{path}/picture?file={name}").ok]

    assert served() == []
    homework.set()
    assert served() == ["img/task.png"]
    files = unpack(homework.student.get(f"problems/{homework.slug}/archive"))[1]
    assert files["img/task.png"] == held(raster()) and "answer.svg" not in files
    page.goto(path)
    is_drawn(page.get_by_alt_text("Task"))
    homework.switch(released=True)
    assert served() == ["img/task.png", "answer.svg"]
    page.goto(f"{path}?tab=walkthrough")
    is_drawn(page.get_by_alt_text("Answer"))


def test_an_svg_runs_and_loads_nothing_even_at_its_own_address(course, homework):
    outside = f"{course.url}/planted.gif"
    homework.publish(**{"statement.md": f"![Hostile](a.svg) ![Outside]({outside})", "a.svg": HOSTILE})
    with course.chromium.new_context(base_url=course.url) as context:
        page, answered = context.new_page(), []
        context.on("response", lambda response: answered.append(response.url))
        sign_in_as(page, course, "instructor")
        for path in (f"/problems/{homework.slug}", f"/course/problems/{homework.slug}/edit"):
            page.goto(path)
            is_drawn(image := page.get_by_alt_text("Hostile"))
            expect(page.get_by_role("link", name="Outside")).to_have_attribute("href", outside)
            page.goto(image.get_attribute("src"))
            assert page.evaluate("getComputedStyle(document.querySelector('rect')).fill") == "rgb(1, 2, 3)"
            assert page.evaluate("[document.documentElement.id, origin]") == ["", "null"]
    assert [url for url in answered if "planted" in url] == []


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_a_picture_is_dark_on_white_in_both_themes(homework, visit, theme):
    themed = SVG.replace(
        "<rect", "<style>@media (prefers-color-scheme: dark) {rect {fill: #fff}}</style><rect"
    )
    homework.publish(**{"statement.md": "![Tiles](a.svg)", "a.svg": themed})
    page = visit("instructor", f"/problems/{homework.slug}", color_scheme=theme)
    is_drawn(image := page.get_by_alt_text("Tiles"))
    seen = Image.open(io.BytesIO(image.screenshot())).convert("RGB")
    assert [seen.getpixel(at) for at in ((12, 12), (35, 25))] == [(0, 0, 0), (255, 255, 255)]


def test_the_editor_adds_previews_renames_replaces_and_removes_pictures(course, homework, visit):
    homework.publish(**{"old.svg": SVG})
    page = visit("instructor", f"/course/problems/{homework.slug}/edit")
    page.on("dialog", lambda dialog: dialog.accept())

    def pictures():
        copies, user = course.service.working_copies, course.service.users.named("instructor")
        files = copies.get(user, copies.all(user, homework.slug)[0].id).files
        return {name: text for name, text in files.items() if name.endswith((".png", ".svg"))}

    def add(name, data):
        upload(page, "A picture", name, data)
        with page.expect_navigation():
            press(page, "Add or replace")

    add("plot.png", raster())
    is_drawn(page.get_by_alt_text("The picture plot.png"))
    assert serious_findings(page) == []
    page.locator("[data-path='statement.md'] summary").click()
    write(page, "![New](plot.png) ![Old](old.svg)", "statement.md")
    is_drawn(page.get_by_alt_text("New", exact=True))
    is_drawn(page.get_by_alt_text("Old", exact=True))
    says(page, "Edits saved")
    assert pictures() == {"old.svg": SVG, "plot.png": held(raster())}
    upload(page, "A picture", "huge.png", bytes(MAX_PICTURE_BYTES + 1))
    says(page, "huge.png is too large")
    add("notes.txt", "text")
    says(page, "notes.txt is not a picture")
    page.locator("[data-path='plot.png'] summary").click()
    for name, answer in (("plot.md", "another kind of file"), ("img/plot.png", "](img/plot.png)")):
        page.get_by_label("New name of plot.png").fill(name)
        page.keyboard.press("Enter")
        says(page, answer)
    add("plot.png", wider := raster(size=(50, 30)))
    is_drawn(page.get_by_alt_text("The picture img/plot.png"), 50)
    page.locator("[data-path='old.svg'] summary").click()
    press(page.locator("[data-path='old.svg']"), "Remove this file")
    expect(page.locator("[data-path='old.svg']")).to_have_count(0)
    assert pictures() == {"img/plot.png": held(wider)}
