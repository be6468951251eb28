import contextlib
import csv
import io
import json
import re
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warpgrade.errors import UsageError
from warpgrade.platforms import tables
from warpgrade.platforms.downloads import Owner, owners
from warpgrade.platforms.gradebook import (
    Column,
    Line,
    Mark,
    canvas_csv,
    fill_moodle_worksheet,
    plain_csv,
    scaled,
)
from warpgrade.platforms.roster import RosterEntry, read_roster
from warpgrade.platforms.sources import sources_zip

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Lab 1 (501),Current Score
,,,,,Manual Posting,
    Points Possible,,,,,10.00,(read only)
"Alpha, Élève",101,S001,alpha1,Lab A,9.00,90.00
"Beta, Pupil",102,,,Lab B,,
"Student, Test",999,,0123456789abcdef0123456789abcdef01234567,Lab A,,
"""
ALPHA = RosterEntry("alpha1", "Alpha, Élève", None, "Lab A", "101", "S001", "alpha1")
BETA = RosterEntry("102", "Beta, Pupil", None, "Lab B", "102")
WORKSHEET = """\
Identifier,Full name,Email address,Status,Grade,Maximum Grade,Last modified (grade),Feedback comments
Participant 7,Élève Alpha,alpha@example.edu,Submitted,,100.00,-,
Participant 8,Pupil Beta,beta@example.edu,Submitted,55.00,100.00,"Monday, 1 May 2028, 9:00 AM",- kept
Participant 9,=Gamma(),gamma@example.edu,No submission,,100.00,-,
"""
LAB = Column("Lab 1", 10)


def cells(data, delimiter=","):
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""), delimiter=delimiter))


def saved(rows, delimiter=",", encoding="utf-8", ending="\r\n", before=""):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    return (before + text.getvalue()).encode(encoding)


def test_canvas_export_keeps_ids_and_drops_rows_that_are_no_students():
    assert read_roster(CANVAS.encode()) == [ALPHA, BETA]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "LastName,FirstName,ID,SIS Login ID,Section\nPuntos posibles,,,,\nAlpha,Pupil,101,a1,A\n",
            RosterEntry("a1", "Pupil Alpha", None, "A", "101", None, "a1"),
        ),
        (
            "First name,Last name,ID number,Email address,Groups\nPupil,Alpha,007,a@example.edu,A\n",
            RosterEntry("a@example.edu", "Pupil Alpha", "a@example.edu", "A", sis_id="007"),
        ),
        (
            "Student,ID,Section\nPupil Alpha,101.0,A",
            RosterEntry("101", "Pupil Alpha", None, "A", None, "101"),
        ),
        ("E-Mail;USER NAME\nAlpha <a@example.edu>;a1", RosterEntry("a1", "a1", "a@example.edu")),
        ("Name,Vorname\nAlpha,Pupil", RosterEntry("Pupil Alpha", "Pupil Alpha")),
        ("name,surname\nPupil Alpha,Alpha", RosterEntry("Pupil Alpha", "Pupil Alpha")),
        (
            'name, id\n"Pupil\nAlpha\x1b[0m\x07\u202e", ="007"',
            RosterEntry("007", "Pupil Alpha", sis_id="007"),
        ),
        ('id, name\n7, "Alpha, Pupil"\nid, name\n', RosterEntry("7", "Alpha, Pupil", sis_id="7")),
        ("Name,Kernels 101\n\nlogin,section\na1,A", RosterEntry("a1", "a1", section="A")),
    ],
)
def test_other_rosters(text, expected):
    assert read_roster(text.encode()) == [expected]


def test_a_worksheet_is_a_roster_whose_participant_numbers_are_no_ids():
    assert read_roster(WORKSHEET.encode())[0] == RosterEntry(
        "alpha@example.edu", "Élève Alpha", "alpha@example.edu"
    )


def test_a_file_joined_from_two_encodings_keeps_both_accents():
    data = "name\nÉlève A\n".encode() + "Élève B\n".encode("cp1252")
    assert [entry.login for entry in read_roster(data)] == ["Élève A", "Élève B"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"name\nA\n\x81\n", "Line 3 is neither UTF-8 nor Windows-1252"),
        (b"name\nA\nB\0\n", "line 3 holds a NUL"),
        ("name\nA\n".encode("utf-16")[:-1], "cut short"),
        (b"PK\x03\x04rest", r"\.xlsx.*CSV UTF-8"),
        (b"a1,a@example.edu\n", "No header row.*starts with 'a1,a@example.edu'"),
        (b"login,name\n\n", "no students"),
        (b"login\nab\n\nAB\n", "Rows 2 and 4 have the same login, 'AB'"),
        (b"name\nPupil A\npupil a\n", "Rows 2 and 3 .* login or email column"),
        (b"login,email\na,x@example.edu\nb,X@example.edu", "Rows 2 and 3 have the same email"),
        (b"email,E-mail\na@example.edu,b@example.edu", "Columns 1 .* and 2 .* could both be the email"),
        (b"name,id\nAlpha, Pupil,7\n", "Row 2 has 3 cells"),
        (b'name,id\nA,1\n"B,2\nC,3\n', "Row 3 opens a quote"),
        (b'name,id\n"B,2\nC",3\n', "Row 2: .* stray quote"),
        (b"name,id\nA,1.23457E+11\n", "Row 2: .* spreadsheet"),
        (b"name,email\nA,a@example.edu\nTotal: 1,\n", "Row 3 .* has no login, email or id"),
        (b"login,name\na,A\n1 student,\n", "Row 3: .* space"),
        (b"name,email\nA,none\n", "Row 2: the email 'none'"),
        (b"name\nA\nB\0C\n", "line 3 holds a NUL"),
        (b"name\nA\x81\n", "Line 2 is neither"),
        pytest.param(b"name\n" + b"a" * 201, "Row 2: .* over 200", id="long field"),
        pytest.param(b"first,last\n" + b"a" * 150 + b"," + b"b" * 150, "Row 2: .* over 200", id="long name"),
        pytest.param(b"name\n" + b"a" * 200_000, "Row 2 has a cell of over", id="huge field"),
        pytest.param(b"name\n" + b"a\n" * 20_001, "20,000 rows", id="many rows"),
        pytest.param(b"name\n" + b"\xe9\n" * 4_000_000, "20,000 rows\\.", id="many rows of Windows-1252"),
        pytest.param(b"name" + b"," * 2000, "2,001 columns", id="many columns"),
        pytest.param(b"a" * (tables.MAX_BYTES + 1), "8 MiB", id="large file"),
    ],
)
def test_a_bad_roster_is_refused_with_the_cause(data, message):
    with pytest.raises(UsageError, match=message):
        read_roster(data)


names = st.text("abcÉéñß€'\",;|. -", min_size=1, max_size=12).map(lambda text: " ".join(f"N{text}".split()))


@given(
    people=st.lists(names, min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    before=st.sampled_from(
        ["", "sep={0}\n", "Class list; term 1, 2028\n\n", "“A”\n", "Students{0}{0}\n{0}{0}\n"]
    ),
    case=st.sampled_from([str, str.upper, str.lower]),
)
def test_a_roster_reads_the_same_however_it_was_saved(people, delimiter, encoding, ending, before, case):
    rows = [[case("Full Name"), case("Login")]]
    for number, name in enumerate(people):
        rows += [[name, f"u{number}"], ["", ""]]
    data = saved(rows, delimiter, encoding, ending, before.format(delimiter))
    assert read_roster(data) == [RosterEntry(f"u{number}", name) for number, name in enumerate(people)]


@st.composite
def damaged(draw, text):
    data = text.encode()
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        noise = (
            st.binary(max_size=4) | st.text(max_size=4).map(str.encode) | st.sampled_from([b'"', b",", b"\n"])
        )
        data = data[:start] + draw(noise) + data[start + draw(st.integers(0, 6)) :]
    return data


@given(damaged(CANVAS) | damaged(WORKSHEET) | st.binary())
def test_any_bytes_give_clean_entries_or_a_usage_error(data):
    with contextlib.suppress(UsageError):
        fill_moodle_worksheet(data, LAB, [Line(ALPHA, [Mark(5, "Half.")])])
    with contextlib.suppress(UsageError):
        entries = read_roster(data)
        assert len({entry.login.casefold() for entry in entries}) == len(entries)
        for value in (value for entry in entries for value in vars(entry).values() if value is not None):
            assert 0 < len(value) <= 200
            assert all(unicodedata.category(character) != "Cc" for character in value)


@given(st.lists(st.text('=+-@;\t\r\n", a\0\x1b'), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_no_text_becomes_a_formula_whichever_delimiter_the_spreadsheet_expects(texts, delimiter):
    data = tables.write_table([["first", *texts]])
    assert not re.search(b"[\0\x1b]", data)
    for cell in (cell for row in cells(data, delimiter) for cell in row):
        assert cell == "-" or not cell.startswith(("=", "+", "-", "@"))


def test_numbers_and_ordinary_text_are_written_as_they_are():
    row = [-1.5, 100, 0.0, 1e-9, 12345678.25, None, "a-b = c", "=1+1"]
    assert cells(tables.write_table([row])) == [
        ["-1.5", "100", "0", "0", "12345678.25", "", "a-b = c", "'=1+1"]
    ]


def test_plain_gradebook_tells_no_grade_from_zero():
    lines = [Line(ALPHA, [Mark(20 / 3, "=cmd"), Mark(0)]), Line(BETA, [Mark(None), Mark(None)])]
    data = plain_csv([LAB, Column("Lab 2", 5)], lines)
    assert data.decode().splitlines() == [
        "\ufefflogin,name,email,section,student id,Lab 1,Lab 2,total,Lab 1: feedback,Lab 2: feedback",
        'alpha1,"Alpha, Élève",,Lab A,S001,6.67,0,6.67,\'=cmd,',
        '102,"Beta, Pupil",,Lab B,,,,,,',
    ]


def test_scaling_keeps_a_zero_and_no_grade_apart():
    lines = [Line(ALPHA, [Mark(score)]) for score in (2.5, 0, None)]
    columns, lines = scaled([LAB], lines, 40)
    assert (columns[0].points, [line.marks[0].score for line in lines]) == (40, [10, 0, None])
    with pytest.raises(UsageError, match="one assignment at a time"):
        scaled([LAB, LAB], [], 40)


def test_canvas_gradebook_holds_only_canvas_ids_and_graded_students():
    ours = RosterEntry("77", "Pupil Gamma")
    lines = [Line(ALPHA, [Mark(1000)]), Line(BETA, [Mark(None)]), Line(ours, [Mark(0)])]
    assert canvas_csv([LAB], lines).decode().splitlines() == [
        "Student,ID,SIS User ID,SIS Login ID,Section,Lab 1",
        "    Points Possible,,,,,10",
        '"Alpha, Élève",101,S001,alpha1,Lab A,1000',
        "Pupil Gamma,,,,,0",
    ]
    with pytest.raises(UsageError, match="Canvas ignores"):
        canvas_csv([Column("Lab Final Score", 1)], [])
    with pytest.raises(UsageError, match="cannot tell apart"):
        canvas_csv([LAB, LAB], [])


@pytest.mark.parametrize(
    ("delimiter", "encoding", "maximum"), [(",", "utf-8", "100.00"), (";", "cp1252", "100,00")]
)
def test_worksheet_is_filled_and_otherwise_kept(delimiter, encoding, maximum):
    rows = [[cell.replace("100.00", maximum) for cell in row] for row in cells(WORKSHEET.encode())]
    by_email = RosterEntry("b", "Another Name", "BETA@example.edu")
    lines = [Line(ALPHA, [Mark(7.5, "tensor<8xf32>")]), Line(by_email, [Mark(None)])]
    filled = fill_moodle_worksheet(saved(rows, delimiter, encoding), LAB, lines)
    rows[1][4], rows[1][7], rows[3][1] = "75", "tensor&lt;8xf32&gt;", "'=Gamma()"
    assert cells(filled.data) == rows
    assert filled.unmatched == ["Row 4: Participant 9, =Gamma(), gamma@example.edu"]


def test_worksheet_grades_stay_within_moodles_range():
    filled = fill_moodle_worksheet(WORKSHEET.encode(), LAB, [Line(ALPHA, [Mark(12)]), Line(BETA, [Mark(-1)])])
    assert [row[4] for row in cells(filled.data)[1:]] == ["100", "0", ""]


@pytest.mark.parametrize(
    ("worksheet", "students", "grades"),
    [
        (WORKSHEET, [ALPHA, RosterEntry("twin", "Élève Alpha")], ["", "55.00", ""]),
        (WORKSHEET.replace("=Gamma()", "Élève Alpha"), [ALPHA], ["", "55.00", ""]),
        (WORKSHEET, [RosterEntry("g", "Élève Alpha", "gamma@example.edu")], ["", "55.00", "10"]),
        (WORKSHEET, [RosterEntry("o", "Pupil Beta", "other@example.edu")], ["", "55.00", ""]),
        (WORKSHEET, [RosterEntry("other@example.edu", "Pupil Beta")], ["", "55.00", ""]),
    ],
)
def test_a_namesake_never_gets_anothers_grade(worksheet, students, grades):
    filled = fill_moodle_worksheet(worksheet.encode(), LAB, [Line(one, [Mark(1)]) for one in students])
    assert [row[4] for row in cells(filled.data)[1:]] == grades


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Maximum Grade", "Scale", "on a scale"),
        ("Full name,Email address", "A,B", "identities"),
        ("Identifier", "ID", "no columns headed 'Identifier'"),
        ("100.00", '"1,000"', "Row 2: write the maximum grade '1,000'"),
    ],
)
def test_a_worksheet_that_cannot_be_filled_says_why(old, new, message):
    with pytest.raises(UsageError, match=message):
        fill_moodle_worksheet(WORKSHEET.replace(old, new).encode(), LAB, [Line(ALPHA, [Mark(1)])])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("alphapupil_101_9001_kernel-1.py", ("canvas", "alphapupil", "101", "kernel-1.py", False)),
        ("in/alphaélève_LATE_101_9001_64_300_a.py", ("canvas", "alphaélève", "101", "64_300_a.py", True)),
        ("team_1_101_9001_a.py", ("canvas", "team_1", "101", "a.py", False)),
        ("LATE_anon_aB3x9_9001_a.py", ("canvas", "", "aB3x9", "a.py", True)),
        ("alphapupil_101_text.html", ("canvas", "alphapupil", "101", "text.html", False)),
        (
            "Pupil Alpha_7_assignsubmission_file/src/a_b.py",
            ("moodle", "Pupil Alpha", "7", "src/a_b.py", None),
        ),
        ("in/Pupil Alpha_7_assignsubmission_file_/a.py", ("moodle", "Pupil Alpha", "7", "a.py", None)),
        (
            "Pupil Alpha_7_assignsubmission_file_a_1_2_b.py",
            ("moodle", "Pupil Alpha", "7", "a_1_2_b.py", None),
        ),
        ("Default group_assignsubmission_file/a.py", ("moodle", "Default group", None, "a.py", None)),
    ],
)
def test_a_downloaded_file_has_its_owner(path, expected):
    assert owners([path]) == [Owner(*expected)]


def test_the_roster_settles_digits_in_a_name_and_a_stray_name_is_nobodys():
    assert owners(["team_2028_101_9001_a.py"], {"101"})[0].name == "team_2028"
    assert owners(["kernel_64_300_v2.py", "kernel.py"]) == [None, None]


def test_sources_are_python_in_a_folder_for_each_student():
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": ["%time\n", "x = 1"]}]}).encode()
    entries = [("a", "lab", notebook), ("A", "lab", "é = 1".encode("utf-16")), ("a", "lab", b"%PDF")]
    with zipfile.ZipFile(io.BytesIO(sources_zip([*entries, ("../con", "nul", b"y")]))) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            "a/lab.py": b"\nx = 1",
            "A-2/lab.py": "é = 1".encode(),
            "a/lab-2.rejected": b"%PDF",
            "_con/_nul.py": b"y",
        }


@given(st.lists(st.tuples(*[st.text("aA./\\-2:\0é ", max_size=4) | st.text(max_size=300)] * 2), max_size=8))
def test_any_logins_get_safe_folders_of_their_own(pairs):
    paths = zipfile.ZipFile(io.BytesIO(sources_zip((*pair, b"x") for pair in pairs))).namelist()
    assert len({path.casefold() for path in paths}) == len(pairs)
    assert len({path.split("/")[0].casefold() for path in paths}) == len({login for login, _ in pairs})
    assert all(re.fullmatch(r"[\w@+][\w.@+-]*/[\w@+][\w.@+-]*", path) for path in paths)
    assert all(len(path.encode()) < 250 for path in paths)
