"""With `-p support.line_coverage`, prints which lines ran in the tests' own processes.

On Python 3.11 a tracer slows every library by half, where SlipCover's probes touch only our code. Its own plugin
takes the probes out again while other threads run, which can raise in any of them, so here they stay in.
"""

import io
import json
from pathlib import Path

import pytest
import slipcover

_FOLDERS = [str(Path(__file__).parents[2] / name) for name in ("app", "sandbox")]
_NEVER = -1

# On import, since conftest.py imports the product before any hook runs.
_probes = slipcover.Slipcover(d_miss_threshold=_NEVER, source=_FOLDERS)
_ours = slipcover.FileMatcher(sources=_FOLDERS)
slipcover.ImportManager(_probes, _ours).__enter__()
slipcover.wrap_spec_from_file_location(_probes, _ours)  # as migrations are loaded
_of_workers = []


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["lines"] = json.dumps(_probes.get_coverage())


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    if lines := getattr(node, "workeroutput", {}).get("lines"):
        _of_workers.append(json.loads(lines))


def pytest_terminal_summary(terminalreporter):
    if hasattr(terminalreporter.config, "workeroutput"):
        return
    lines, table = _probes.get_coverage(), io.StringIO()
    for other in _of_workers:
        slipcover.merge_coverage(lines, other)
    slipcover.print_coverage(lines, outfile=table, skip_covered=True, missing_width=60)
    terminalreporter.section("coverage, without the sandboxes, servers and commands that the tests start")
    terminalreporter.write(table.getvalue())
