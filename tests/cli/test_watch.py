import functools
import json
import signal
import subprocess
import sys

import pytest

from support.submissions import RIGHT_ADD

pytestmark = pytest.mark.slow


def test_each_save_is_graded_until_ctrl_c(tmp_path):
    (path := tmp_path / "add.py").write_text(RIGHT_ADD.replace("a + alpha", "a - alpha"))
    options = ["--problem", "vector-add", "--device", "sim", "--mode", "sample", "--watch", "--json"]
    command = [sys.executable, "-m", "warpgrade", "grade", path, *options]
    heed = functools.partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a background job inherits SIG_IGN
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            first = json.loads(process.stdout.readline())
            path.unlink()
            path.write_text(RIGHT_ADD)
            second = json.loads(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)
    assert (first["verdict"], first["findings"][0]["code"]) == ("wrong_answer", "faulty-line")
    assert second["verdict"] == "accepted"
