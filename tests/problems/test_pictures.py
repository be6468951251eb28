"""Pictures keep their bytes on every way that a problem takes, and the check says why one would not show."""

import io
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.authoring import BARE, NEW, assert_faults, check
from support.pictures import SVG, held, raster
from support.site import Page
from warpgrade.authoring.pictures import faults_of_pictures
from warpgrade.errors import InvalidProblemError
from warpgrade.gradescope.bundle import autograder_zip
from warpgrade.gradescope.config import Config
from warpgrade.http.pages.prose import to_html
from warpgrade.problems.archive import (
    MAX_PICTURE_BYTES,
    check_files,
    files_left_out,
    pack,
    unpack,
    write_folder,
)
from warpgrade.problems.folder import Problem, read_folder

PICTURES = {
    "tiles.svg": SVG.encode(),
    "img/a b.PNG": raster("PNG"),
    "photo.jpg": raster("JPEG"),
    "größe.gif": raster("GIF"),
    "answer.webp": raster("WEBP"),
}
PROSE = {
    "statement.md": "![Tiles](./Tiles.svg#top)\n\n| a |\n|---|\n| ![A](img/a%20b.PNG) |\n",
    "background.md": "![A photo][it] ![Size](<größe.gif>)\n\n[it]: photo.jpg 'A title'\n",
    "walkthrough.md": "![The answer](answer.webp) ![Again](tiles.svg)\n",
}


def written(folder, pictures):
    write_folder(NEW | PROSE, folder)
    for name, data in pictures.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def zip_of(folder):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder.parent))
    return data.getvalue()


def test_pictures_keep_their_bytes_from_folder_to_zip_to_folder(tmp_path):
    files = read_folder(folder := written(tmp_path / "mine", PICTURES))
    assert unpack(zip_of(folder)) == unpack(pack("mine", files)) == ("mine", files)
    write_folder(files, again := tmp_path / "again")
    assert {name: (again / name).read_bytes() for name in PICTURES} == PICTURES
    assert list(faults_of_pictures(files)) == []


def test_an_autograder_holds_the_same_version(tmp_path):
    problem = Problem.from_folder(written(tmp_path / "mine", PICTURES))
    zipfile.ZipFile(
        io.BytesIO(autograder_zip(problem, Config(slug="mine", points=1, credit="all", sim_gpu="h100")))
    ).extractall(tmp_path)
    assert Problem.from_folder(tmp_path / "problem/mine").version == problem.version


def test_a_picture_that_no_prose_shows_changes_no_version(tmp_path):
    before = Problem.from_folder(written(tmp_path / "a/mine", PICTURES))
    folder = written(tmp_path / "b/mine", PICTURES | {"sketch.png": bytes(2 * MAX_PICTURE_BYTES)})
    assert Problem.from_folder(folder).version == before.version
    assert unpack(zip_of(folder))[1] == before.files
    assert files_left_out(zip_of(folder)) == ["mine/sketch.png"]
    (folder / "photo.jpg").write_bytes(raster("JPEG", (9, 9)))
    assert (after := Problem.from_folder(folder)).version != before.version and after.grades_as(before)


def test_a_students_copy_lacks_the_walkthroughs_own_picture(tmp_path):
    files = Problem.from_folder(written(tmp_path / "mine", PICTURES)).student_files()
    assert PICTURES.keys() - files.keys() == {"answer.webp"}


@pytest.mark.parametrize("address", ["../secret.png", "{outside}", ".hidden/secret.png", "file://{outside}"])
def test_nothing_is_read_from_outside_the_folder(tmp_path, address):
    folder = written(tmp_path / "mine", {"../secret.png": raster(), ".hidden/secret.png": raster()})
    (folder / "statement.md").write_text(f"![A]({address.format(outside=tmp_path / 'secret.png')})")
    assert read_folder(folder).keys() == NEW.keys()


def test_a_picture_past_the_limit_or_made_of_text_is_refused(tmp_path):
    assert check_files({"a.png": held(bytes(MAX_PICTURE_BYTES))})
    folder = written(tmp_path / "mine", {"photo.jpg": bytes(MAX_PICTURE_BYTES + 1)})
    with pytest.raises(InvalidProblemError, match=r"photo.jpg' is too large.*1,024 KiB"):
        unpack(zip_of(folder))
    with pytest.raises(InvalidProblemError, match="is named as a picture, and holds text"):
        check_files({"a.png": "# Größe"})


@pytest.mark.parametrize(
    ("line", "severity", "words"),
    [
        ("![Gone](gone.png)", "error", "'gone.png' is not in the problem's folder"),
        ("![Up](../tiles.svg)", "error", "not in the problem's folder"),
        ("![Paper](paper.pdf)", "error", "cannot be shown"),
        ("![ ](tiles.svg)", "warning", "no alt text"),
        ("![Far](https://example.org/a.png)", "warning", "never loaded"),
        ("![Spaced](a b.png)", "warning", "shows as text"),
        ('<img src="tiles.svg">', "warning", "shows as text"),
    ],
)
def test_a_bad_reference_is_reported_on_its_line(line, severity, words):
    text = f"# Title\n\n```\n![](code.png)\n```\n- ![Two\n  lines](tiles.svg) `![](code.png)`\n  and {line}\n"
    files = {"background.md": text, "tiles.svg": SVG}
    assert_faults(faults_of_pictures(files), files, (severity, "background.md", line, words))


@pytest.mark.parametrize(
    ("name", "text", "severity", "place", "words"),
    [
        ("a.svg", "\n<svg/>", "error", "<svg", "xmlns"),
        ("a.svg", SVG.replace("<rect", "&nbsp;<rect"), "error", "&nbsp;", "not valid XML"),
        ("a.svg", SVG.replace("<rect", "<script/><rect"), "warning", "<script", "never runs"),
        ("a.svg", SVG.replace("<rect", '<image href="b.png"'), "warning", "<image", "Embed it"),
        ("a.png", held(b"version 1 of a pointer to a large file"), "error", None, "holds no PNG"),
        ("b.png", held(raster()), "error", None, "Nothing shows"),
    ],
)
def test_a_bad_picture_is_reported(name, text, severity, place, words):
    files = {"statement.md": f"![A]({name})" * (name != "b.png"), name: text}
    assert_faults(faults_of_pictures(files), files, (severity, name, place, words))


def test_problem_check_fails_on_a_missing_picture(sim):
    files = BARE | {"walkthrough.md": "The tiles:\n\n![](tiles.svg)\n"}
    wanted = (("error", "not in the problem's folder"), ("warning", "no alt text"))
    check(sim, files, *((severity, "walkthrough.md", "tiles.svg", words) for severity, words in wanted))


PIECES = ["![", "](", ")", "a.png", "//x/", "https:", "data:image/png;", "javascript:", "../", "%00", "%ff"]


@settings(max_examples=200)
@given(*[st.lists(st.sampled_from([*PIECES, *"\"'<> \n\\&#?", " onerror="]), max_size=6).map("".join)] * 2)
def test_whatever_is_written_a_page_loads_pictures_from_its_own_route_alone(alt, address):
    page = Page(to_html(text := f"![{alt}]({address})", pictures="/route"))
    assert page.live_markup() == []
    assert all(found["src"].startswith("/route?file=") for tag, found in page.elements if tag == "img")
    assert all(1 <= f.line <= text.count("\n") + 1 for f in faults_of_pictures({"statement.md": text}))
