"""Files as people save them."""

import codecs
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.submissions import RIGHT, codes, edit, line_of, outcome
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.keeping import kept_of
from warpgrade.grading.reading.source import read_source

ACCENTED = "# Übung: déjà vu\n" + RIGHT


def notebook(*cells, **extra):
    made = [{"cell_type": "code", "source": cell.splitlines(keepends=True), "outputs": []} for cell in cells]
    return json.dumps(
        {"cells": [{"cell_type": "markdown", "source": "# Title"}, *made], "nbformat": 4, **extra}
    )


@given(
    encoding=st.sampled_from(
        ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "cp1252"]
    ),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    comment=st.text("abc äöüßéñ", max_size=20),
)
def test_any_encoding_and_line_ending_gives_the_same_source(encoding, newline, comment):
    text = f"# {comment}\n{RIGHT}"
    assert read_source(text.replace("\n", newline).encode(encoding), 256).text == text


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"# Ren\xe9e", "# Renée"),
        (b"# \x84gro\xdf\x93", "# „groß“"),  # its end is valid UTF-8
        (b"# \x81\xe9\x80", "# \x81é\x80"),
        (codecs.BOM_UTF8 + b"# \x8aimon", "# Šimon"),
        (codecs.BOM_UTF16_BE + "王 = 1".encode("utf-16-be"), "王 = 1"),
        ("# coding: cp1251\n# é".encode(), "# coding: cp1251\n# é"),
        (b"# coding: unicode_escape\n# \\n \xe9", "# coding: unicode_escape\n# \\n é"),
        (b"# coding: nonsense\n# \xe9", "# coding: nonsense\n# é"),
    ],
    ids=range(8),
)
def test_a_short_file_keeps_its_accents(data, text):
    assert read_source(data, 256).text == text


def test_an_empty_file_logs_nothing(caplog):
    with pytest.raises(Rejected, match="empty"):
        read_source(b"", 256)
    assert caplog.records == []


def test_a_coding_comment_is_followed():
    text = "# -*- coding: koi8-r -*-\nprint('привет')\n"
    assert read_source(text.encode("koi8-r"), 256).text == text


@given(st.binary(max_size=200) | st.builds(lambda a, b: a + b, st.sampled_from(
    [codecs.BOM_UTF16, codecs.BOM_UTF8, b"# coding: ", b"# coding: hex\n", b'{"cells": ']), st.binary(max_size=50)))  # fmt: skip
def test_any_bytes_are_source_or_a_named_refusal(data):
    try:
        text = read_source(data, 256).text
    except Rejected as rejection:
        assert rejection.finding.code in ("not-text", "empty-file", "bad-notebook")
    else:
        assert b"\0" not in text.encode()
        assert "\r" not in text


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["code", "x = 1", "%magic", "'''", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["cell_type", "source"]), inner)
    ),
)


@given(JSON)
def test_any_notebook_is_source_or_a_named_refusal(cells):
    try:
        assert read_source(json.dumps({"cells": cells}).encode(), 256).text.encode()
    except Rejected as rejection:
        assert rejection.finding.code in ("not-text", "empty-file", "bad-notebook")


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!pip install triton\n%matplotlib inline\nx = 1", "\n\nx = 1"),
        ("%%time\nx = 1", "\nx = 1"),
        ("%%bash\nnvidia-smi", ""),
        ("if True:\n    !ls\nx = 1", "if True:\n    pass\nx = 1"),
        ("files = !ls\ntorch.softmax?\npip install triton", "\n\n"),
        ("!pip install \\\n    triton\nx = 1", "\n\nx = 1"),
        ("x = (7\n     % 2\n     != 0)", None),
        ("x = 7 \\\n    % 2", None),
        ('s = """\n!kept ( # \'\n%kept"""\n!dropped', 's = """\n!kept ( # \'\n%kept"""\n'),
        ("x = '(' # (\n!dropped", "x = '(' # (\n"),
    ],
)
def test_magics_go_and_python_stays(cell, python):
    assert (
        read_source(notebook(cell, "end").encode(), 256).text == f"{cell if python is None else python}\nend"
    )


def reading(data):
    try:
        return read_source(data, 1).text
    except Rejected as rejection:
        return rejection.finding


@given(
    st.sampled_from(
        [
            lambda text: text.encode(),
            lambda text: text.encode("utf-32"),
            lambda text: (text + "\x1a" * 9000).encode(),
            lambda text: b"%PDF" + text.encode(),
            lambda text: b"\0" + text.encode(),
            lambda text: b" " * 9000,
            lambda text: notebook("%%bash\nls", text, "(", "%x", picture="x" * 9000).encode(),
            lambda text: notebook(text, picture="x" * 9000)[:-2].encode(),
            lambda text: notebook(text, *[""] * 300).encode(),
        ]
    ),
    st.text("x=\n\r!'é王\\", max_size=8),
    st.sampled_from([1, 50, 2000]),
)
def test_what_is_kept_of_a_file_is_small_and_reads_the_same(save, text, repeats):
    kept = kept_of(data := save(text * repeats), 1)
    assert len(kept) <= 4096
    assert reading(kept) == reading(data)


SAVED = {
    "a BOM and CRLF": ACCENTED.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": ACCENTED.encode("utf-16"),
    "Latin-1": ACCENTED.encode("latin-1"),
    "a stale coding comment": ("# coding: utf-16\n" + ACCENTED).encode(),
    "tabs": RIGHT.replace("    ", "\t").encode(),
    "no last newline, and a form feed": ("\f\n# \u2028\n" + RIGHT.rstrip()).encode(),
    "smart quotes in a comment": ("# \u201cfine\u201d\u00a0here\n" + RIGHT).encode(),
}


@pytest.mark.parametrize("kind", SAVED)
def test_it_grades_like_a_clean_file(sim, kind):
    report = sim.grade(SAVED[kind], mode="sample", seed=1)
    assert (report.passed, report.findings) == (True, [])
    assert report.cases == sim.grade(RIGHT, mode="sample", seed=1).cases


def test_a_notebook_with_large_outputs(sim):
    data = notebook("!pip install triton", *RIGHT.split("\n\n\n"), "%timeit run()", picture="x" * 7_000_000)
    report = sim.grade(data, mode="sample")
    assert (report.passed, codes(report)) == (True, ["notebook"])


@pytest.mark.parametrize(
    ("source", "code", "words", "on_line"),
    [
        (f"```python\n{RIGHT}```\n", "markdown-fence", "Markdown", "```"),
        (f"Here's my answer:\n\n```python\n{RIGHT}```\n", "markdown-fence", "Markdown", "```"),
        (f"{RIGHT}```\n", "markdown-fence", "Markdown", "```"),
        (edit('"cuda"', "\u201ccuda\u201d"), "typographic-character", "smart quote", "\u201c"),
        (edit('"cuda"', '"cuda\u201d'), "typographic-character", "smart quote", "\u201d"),
        (edit("values - ", "values \u2013 "), "typographic-character", "EN DASH", "\u2013"),
        (
            edit("    in_row =", "\u00a0\u00a0\u00a0\u00a0in_row ="),
            "invisible-character",
            "non-breaking",
            "\u00a0",
        ),
        (edit("in_row =", "in_\u200brow ="), "invisible-character", "ZERO WIDTH SPACE", "\u200b"),
        (f"{RIGHT}%timeit run()\n", "notebook-command", "notebook", "%timeit"),
        (f'x = = 1\n"""\n```\n"""\n{RIGHT}', "syntax-error", "invalid syntax", "x = ="),
    ],
    ids=range(10),
)
def test_marks_of_pasting_are_named_with_their_line(sim, source, code, words, on_line):
    report = sim.grade(source, mode="sample")
    assert (outcome(report), report.findings[0].line) == (("compile_error", code), line_of(on_line, source))
    assert words in report.summary


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        (b"", "empty-file", "empty"),
        (codecs.BOM_UTF8 + b" \r\n", "empty-file", "empty"),
        (notebook().encode(), "empty-file", "no code"),
        (b"#" * (256 * 1024 + 1), "file-too-large", "256 KiB"),
        (notebook("#" * 300_000).encode(), "file-too-large", "256 KiB"),
        (notebook("\n" * 1_000_000 + "x").encode(), "file-too-large", "256 KiB"),
        (notebook("x", picture="x" * 2**23).encode(), "file-too-large", "8 MiB"),
        (b"PK\x03\x04...", "not-text", "zip"),
        (b"%PDF-1.7", "not-text", "PDF"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0", "not-text", "not text"),
        (notebook(RIGHT)[:-20].encode(), "bad-notebook", "broken"),
        (b'{"cells": ' + b"[" * 100_000, "bad-notebook", "nested too deeply"),
        (b'{"cells": [' + b"0," * 2**20 + b"0]}", "bad-notebook", "too many values"),
    ],
    ids=range(13),
)
def test_what_is_no_source_is_an_invalid_submission(sim, data, code, words):
    report = sim.grade(data)
    assert outcome(report) == ("invalid_submission", code)
    assert words in report.summary
