"""The real command line in the test's own process, as one person on a computer of their own."""

import json
import sys
from dataclasses import dataclass
from unittest import mock

import pytest
from typer.testing import CliRunner

from warpgrade.cli.main import main


@dataclass(frozen=True)
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    def __init__(self, home, **environment):
        self.login_file = home / "warpgrade/login.json"
        self.environment = {"XDG_CONFIG_HOME": str(home), "NO_PROXY": "127.0.0.1", **environment}

    def __call__(self, *arguments, typing="", status=0):
        """Insists on the exit status."""
        with (
            mock.patch.object(sys, "argv", ["warpgrade", *map(str, arguments)]),
            CliRunner().isolation(typing, self.environment) as (out, err, *_),
        ):
            with pytest.raises(SystemExit) as leaving:
                main()
            sys.stdout.flush()
            sys.stderr.flush()
            ran = Ran(leaving.value.code, out.getvalue().decode(), err.getvalue().decode())
        assert ran.status == status, ran
        return ran
