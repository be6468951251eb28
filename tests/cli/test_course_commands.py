"""`warpgrade course`, and `--course`, as a department's administrator types them."""

import json
import os

from support.course import in_process
from support.server import warpgrade


def test_a_course_is_made_used_copied_moved_and_erased(tmp_path):
    data, export = tmp_path / "data", tmp_path / "gpu.course"
    with in_process(data=data) as first:
        admin = first.user("instructor")
        own = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}

        def run(*arguments, status=0, **more):
            result = warpgrade(*arguments, env=own | more, input="")
            assert result.returncode == status, result
            return result.stdout + result.stderr

        assert "--course gpu-2031" in run("course", "add", "GPU 2031", WARPGRADE_DATA=str(data))
        run("user", "add", "ada", "--data", data, WARPGRADE_COURSE="gpu-2031")
        run("login", first.url, "--token", admin.token, "--course", "gpu-2031")
        terms = (
            "--problem",
            "softmax",
            "--due",
            "2199-01-01 12:00",
            "--section-due",
            "Lab A=2199-01-03 12:00",
        )
        assert "No student is in the section Lab A" in run("assignment", "set", "one", *terms)
        (file := tmp_path / "kernel.py").write_text("{}")
        run("submit", file, "--assignment", "one")
        assert json.loads(run("--course", "main", "status", "--json"))["submissions"] == []
        assert "main, gpu-2031" in run("status", "--course", "other", status=2, WARPGRADE_COURSE="main")

        run("course", "copy", "gpu-2031", "next", "--shift-days", "7")
        copied = admin.get("assignments/one", course="next")["terms"]
        assert copied["section_due_at"] == {"Lab A": "2199-01-10T12:00:00Z"}
        run("course", "export", "gpu-2031", "--out", export)
        assert "File exists" in run("course", "export", "next", "--out", export, status=2)
        assert "Users: 2. Submissions: 1." in run("course", "import", export, "--name", "Moved")

        assert "--yes" in run("roster", "erase", "ada", status=2)
        run("roster", "erase", "ada", "--yes", "--course", "moved")
        assert [len(admin.get("users", course=one)) for one in ("gpu-2031", "moved")] == [2, 1]
        assert "submissions: 1" in run("course", "erase", "gpu-2031", "--yes")
        run("course", "archive", "moved")
        assert [(one["slug"], bool(one["archived_at"])) for one in admin.get("courses")] == [
            ("main", False),
            ("next", False),
            ("moved", True),
        ]
        (old := tmp_path / "old.course").write_bytes(admin.get("courses/moved/export"))
        assert "arrives archived" in run("course", "import", old, "--name", "old")
