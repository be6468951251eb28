import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.submissions import problem
from warpgrade import UsageError
from warpgrade.authoring.spec_faults import read_spec
from warpgrade.problems.bounded_toml import ExcessiveTomlError, load_toml
from warpgrade.problems.folder import Problem

MARKS = st.text("[]{}.#'\"\\\n a", max_size=6).map(lambda text: text * 40)
STRINGS = st.one_of(
    MARKS.map(json.dumps),
    MARKS.map(lambda text: '"""' + json.dumps(text)[1:-1].replace("a", "\n") + '""""'),
    MARKS.map(lambda text: "'" + text.replace("'", "").replace("\n", "") + "'"),
    MARKS.map(lambda text: "'''" + text.replace("'", "") + "'''''"),
)


@given(STRINGS, MARKS, st.sampled_from(["a", '"."', "'['"]))
def test_only_marks_outside_strings_and_comments_count(string, comment, part):
    start = f"text = {string} # {comment.replace(chr(10), '')}\nfloats = {[0.5] * 300}\n"
    for line in (lambda n: " . ".join([part] * (n + 1)) + " = 0.5", lambda n: "deep = " + "[" * n + "]" * n):
        assert load_toml(start + line(32)) == tomllib.loads(start + line(32))
        with pytest.raises(ExcessiveTomlError) as refusal:
            load_toml(start + line(33))
        assert refusal.value.line == start.count("\n") + 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = " + "[" * 1000 + "]" * 1000, "nested too deeply"),
        ("a = " + "{a = " * 1000, "nested too deeply"),
        ("a." * 20_000 + "a = 1", "more than 32 dots"),
        ("[" + "a." * 20_000 + "a]", "more than 32 dots"),
        ("a = " + "9" * 5000, "digits"),
        ('a = """' + '\\"""' * 15_000 + "\\", "end of document"),
        ("#" * 270_000, "256 KiB"),
    ],
    ids=range(7),
)
def test_a_problem_is_refused_with_the_cause(text, words):
    with pytest.raises(UsageError, match=f"own/problem.toml: .*{words}"):
        Problem.from_files("own", problem().files | {"problem.toml": text})


def test_of_very_many_faults_the_rest_are_counted():
    faults = read_spec("".join(f"k{n} = 1\n" for n in range(250)) + problem().files["problem.toml"]).faults
    assert (len(faults), faults[-1].message) == (201, "There are 50 more faults.")
