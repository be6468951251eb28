"""Schemathesis sends what the OpenAPI description allows, and what it does not."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.course import in_process
from support.deployment import script

# Half its requests name things that exist, or it would meet little but 404.
CONFIG = """
[dictionaries.slugs]
values = ["softmax"]
[dictionaries.submissions]
values = ["{submission}"]
[dictionaries.rejudges]
values = ["{rejudge}"]
[dictionaries.names]
values = ["student"]
[parameters]
"path.slug" = {{ dictionary = "slugs", probability = 0.7 }}
"path.submission_id" = {{ dictionary = "submissions", probability = 0.7 }}
"path.rejudge_id" = {{ dictionary = "rejudges", probability = 0.7 }}
"query.assignment" = {{ dictionary = "slugs", probability = 0.5 }}
"query.problem" = {{ dictionary = "slugs", probability = 0.5 }}
"body.user" = {{ dictionary = "names", probability = 0.7 }}
"""
QUICK = ["--phases", "fuzzing", "--max-examples", "10"]
THOROUGH = ["--phases", "coverage,fuzzing,stateful", "--max-examples", "50"]


@pytest.mark.slow
@pytest.mark.thorough("sqlite")  # PostgreSQL refuses more
def test_no_request_gets_a_server_error(new_storage, tmp_path, request):
    with in_process(**new_storage()) as course:
        student, staff = course.user("student"), course.user("instructor")
        terms = {"title": "One", "problems": [{"problem": "softmax"}], "due_at": "2199-01-01 00:00"}
        staff.call("PUT", "assignments/softmax", terms)
        ids = {
            "submission": student.submit(script())["id"],
            "rejudge": staff.post("problems/softmax/rejudges")["id"],
        }
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(**ids))
        # It may sign itself out, or step down. The token must outlast that, or the rest would all be 401.
        caller = course.service.deployment.credentials.identify(staff.token, "api")
        identify = course.service.deployment.credentials.identify
        course.service.deployment.credentials.identify = lambda secret, kind: (
            caller if secret == staff.token else identify(secret, kind)
        )
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{course.url}/openapi.json"]
        command += [
            "-H",
            f"Authorization: Bearer {staff.token}",
            "--checks",
            "not_a_server_error",
            "--seed",
            "1",
        ]
        command += THOROUGH if request.config.getoption("--thorough") else QUICK
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
        assert result.returncode == 0, result.stdout[-8000:]
        operations = sum(map(len, json.loads(course.client.get("/openapi.json").text)["paths"].values()))
        assert f"Tested: {operations}" in result.stdout
        print(result.stdout[-1500:])
