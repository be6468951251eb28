import io
import stat
import struct
import tracemalloc
import warnings
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpgrade.errors import InvalidProblemError, UsageError
from warpgrade.problems.archive import (
    MAX_ARCHIVE_BYTES,
    MAX_FILE_BYTES,
    MAX_FILES,
    check_files,
    pack,
    unpack,
    write_folder,
)
from warpgrade.problems.folder import read_folder

FILES = {"problem.toml": "format = 1\n", "statement.md": "# Größe\n", "solutions/accepted/a.py": "pass\n"}


def zipped(*entries, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, contents in entries:
            archive.writestr(name, contents, method)
    return data.getvalue()


def special(name, kind):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (kind | 0o777) << 16
    return entry


def with_field(data, offset, layout, value):
    """Changes a field of the first entry in the archive's directory."""
    changed = bytearray(data)
    struct.pack_into(layout, changed, data.index(b"PK\1\2") + offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("prefix", "folder"), [("", None), ("./", None), ("mine/", "mine"), ("course/problems/mine/", "mine")]
)
def test_the_enclosing_folder_is_named_and_taken_off(prefix, folder):
    assert unpack(zipped(*((prefix + name, text) for name, text in FILES.items()))) == (folder, FILES)


def test_a_zip_from_a_desktop_gives_what_its_folder_does(tmp_path):
    saved = {name: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() for name, text in FILES.items()}
    litter = [".DS_Store", "._problem.toml", "Thumbs.db", "starter.py~", "#starter.py#", "figure.png"]
    litter += [".git/hooks/a.py", ".ipynb_checkpoints/a-checkpoint.py", "__pycache__/a.cpython-311.pyc"]
    saved |= dict.fromkeys(litter, b"\xff\0")
    for name, data in saved.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    data = zipped(
        ("mine/", ""),
        ("__MACOSX/mine/._statement.md", b"\0\5"),
        (special("mine/.#starter.py", stat.S_IFLNK), "an editor's lock"),
        *((f"mine/{name}", data) for name, data in saved.items()),
    )
    assert unpack(data) == ("mine", FILES)
    assert read_folder(tmp_path) == FILES


def test_a_name_in_utf8_that_does_not_say_so():
    assert unpack(zipped(("XX.md", "")).replace(b"XX", "é".encode())) == (None, {"é.md": ""})


BAD_FILES = [
    ({"../a.py": ""}, "lead out"),
    ({"solutions/../../a.py": ""}, "lead out"),
    ({"/tmp/a.py": ""}, "absolute"),
    ({"C:/a.py": ""}, "absolute"),
    ({"solutions\\a.py": ""}, "backslash"),
    ({"solutions//a.py": ""}, "empty part"),
    ({"\x1b[2J.py": ""}, r"'\\x1b\[2J.py' has a control character"),
    ({"a" * 300 + ".py": ""}, "too long"),
    ({"aux.py": ""}, "Windows"),
    ({"a.py:b.py": ""}, "Windows"),
    ({"a.py": "", "A.py": ""}, "twice"),
    ({"é.py": "", "e\u0301.py": ""}, "twice"),
    ({"a.py": "", "a.py/b.py": ""}, "both a file and a folder"),
    ({"a.py": "\n\0"}, "line 2 holds a NUL"),
    ({"a.py": "é" * (MAX_FILE_BYTES // 2 + 1)}, "'a.py' is too large"),
    ({f"{n}.py": "#" * MAX_FILE_BYTES for n in range(9)}, "too large together"),
    ({f"{n}.py": "" for n in range(MAX_FILES)}, "too many files"),
]


@pytest.mark.parametrize(("files", "cause"), BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_every_way_in_refuses_the_same_files(tmp_path, files, cause):
    files = FILES | files
    for way in (
        lambda: unpack(zipped(*files.items())),
        lambda: check_files(files),
        lambda: write_folder(files, tmp_path / "inner" / "mine"),
    ):
        with pytest.raises(InvalidProblemError, match=cause):
            way()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"a.pdf": ""}, "only .toml"), ({".a.py": ""}, "hidden"), ({"a.py": "\ud800"}, "broken Unicode")],
)
def test_a_dictionary_has_no_litter_to_ignore(files, cause):
    with pytest.raises(InvalidProblemError, match=cause):
        check_files(files)


PLAIN = zipped(("a.py", "pass\n"), method=zipfile.ZIP_STORED)
BAD_ARCHIVES = [
    (b"", "not a zip"),
    (b"\x1f\x8b\x08", "not a zip"),
    (PLAIN + bytes(MAX_ARCHIVE_BYTES), "archive is too large"),
    (PLAIN[:-30], "corrupt"),
    (PLAIN.replace(b"pass", b"fail"), "corrupt.*CRC"),
    (PLAIN.replace(b"a.py", b"a\0py"), "control character"),
    (with_field(PLAIN, 8, "<H", 1), "encrypted"),
    (zipped(), "holds no"),
    (zipped(("a.py", "1"), ("a.py", "2")), "twice"),
    (zipped(("a.py", ""), ("../a.png", "")), "lead out"),
    (zipped((special("a.py", stat.S_IFLNK), "b.py")), "link"),
    (zipped(("a.py", ""), (special("solutions", stat.S_IFLNK), "elsewhere")), "link"),
    (zipped(("a.py", ""), method=zipfile.ZIP_BZIP2), "another method"),
    (zipped(("a.py", "\n# é".encode("cp1252"))), "'a.py' must be saved as UTF-8, and line 2"),
    (zipped(("a.py", "pass".encode("utf-16"))), "UTF-8"),
]


@pytest.mark.parametrize(("data", "cause"), BAD_ARCHIVES, ids=[cause for _, cause in BAD_ARCHIVES])
def test_a_bad_archive_is_refused_with_the_cause(data, cause):
    with pytest.raises(InvalidProblemError, match=cause):
        unpack(data)


def test_a_bomb_is_never_inflated_even_if_it_hides_its_size():
    bomb = zipped(("a.py", b"#" * (64 << 20)))
    tracemalloc.start()
    try:
        for data, cause in ((bomb, "too large"), (with_field(bomb, 24, "<I", 10), "corrupt")):
            with pytest.raises(InvalidProblemError, match=cause):
                unpack(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_writing_replaces_nothing_and_follows_no_link(tmp_path):
    for name in ("taken", "linked", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "taken/statement.md").write_text("mine")
    (tmp_path / "linked/solutions").symlink_to(tmp_path / "elsewhere")
    for name, cause in (("taken", "already exists"), ("linked", "a link"), ("taken/statement.md", "Cannot")):
        with pytest.raises(UsageError, match=cause):
            write_folder(FILES, tmp_path / name)
    assert read_folder(tmp_path) == {"taken/statement.md": "mine"}


PARTS = st.text("abé -_", min_size=1, max_size=5).map(lambda part: part + "x")
NAMES = st.builds("{}{}".format, st.lists(PARTS, min_size=1, max_size=3).map("/".join), st.just(".py"))
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=50)


@given(st.dictionaries(NAMES, TEXTS, max_size=5))
def test_a_zip_and_a_folder_both_give_back_what_went_in(tmp_path_factory, files):
    files = check_files(files | {"problem.toml": ""})
    assert unpack(pack("mine", files)) == ("mine", files)
    assert pack("mine", dict(reversed(files.items()))) == pack("mine", files)
    write_folder(files, folder := tmp_path_factory.mktemp("written"))
    assert read_folder(folder) == files


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["..", ".", "/", "\\", "a", "C:", " ", "é"]), max_size=6).map("".join))
def test_a_name_that_is_taken_stays_in_the_folder(tmp_path, start):
    try:
        (name,) = check_files({f"{start}a.py": ""})
    except InvalidProblemError:
        return
    assert (tmp_path / name).resolve().relative_to(tmp_path.resolve()).as_posix() == name


GOOD = pack("mine", FILES)


@settings(max_examples=1500)
@given(st.dictionaries(st.integers(0, len(GOOD) - 1), st.integers(0, 255), min_size=1, max_size=4))
def test_damage_is_refused_and_never_changes_a_files_text(damage):
    try:
        _, files = unpack(bytes(damage.get(place, byte) for place, byte in enumerate(GOOD)))
    except InvalidProblemError:
        return
    assert set(files.values()) <= set(FILES.values())
