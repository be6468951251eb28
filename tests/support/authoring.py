"""Problems, as small changes to a new one, and what `problem check` says of them."""

from support.submissions import line_of
from warpgrade.authoring.check import check_problem
from warpgrade.authoring.template import new_problem_files

NEW = new_problem_files("mine")
TOML, CODE, REFERENCE, STARTER = "problem.toml", "problem.py", "reference.py", "starter.py"
RIGHT, WRONG = "solutions/accepted/block_per_program.py", "solutions/wrong_answer/not_squared.py"
# Each file costs a grade, so most tests keep only those that they are about.
BARE = {name: text for name, text in NEW.items() if name not in (REFERENCE, STARTER, RIGHT, WRONG)}


def changed(name, *changes):
    text = NEW[name]
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new, 1)
    return {name: text}


def assert_faults(faults, files, *wanted):
    """Each wanted fault is (severity, file, the text on its line, words of its message). No other may be there."""
    left = [
        fault for fault in faults if fault.file in files or fault.file in [file for _, file, *_ in wanted]
    ]
    for severity, file, text, words in wanted:
        place = (severity, file, text and line_of(text, files[file]))
        found = [f for f in left if (f.severity, f.file, f.line) == place and words in f.message]
        assert found, (place, words, left)
        left.remove(found[0])
    assert left == []


def check(grader, files, *wanted, mutate=False):
    report = check_problem("mine", files, grader, mutate=mutate)
    assert_faults(report.faults, files, *wanted)
    return report
