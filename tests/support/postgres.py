"""A real PostgreSQL of the test's own, on loopback."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return found[0] and Path(found[0]).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, folder, options):
        self.folder, self.port, self._numbers = folder, free_port(), itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self._options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= {options}"
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "-D", folder / "data", "-U", "grader", "-A", "trust", "-E", "UTF8", "--no-sync")

    def _run(self, program, *arguments, check=True):
        command = [programs() / program, *map(str, arguments)]
        subprocess.run(command, user=self._user, cwd="/", check=check, stdout=subprocess.DEVNULL, timeout=120)

    def start(self):
        self._run(
            "pg_ctl", "start", "-D", self.folder / "data", "-l", self.folder / "log", "-o", self._options
        )

    def crash(self):
        self._run("pg_ctl", "stop", "-D", self.folder / "data", "-m", "immediate", check=False)

    def sql(self, statement, database="postgres"):
        self._run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-c", statement, self.url(database))

    def dump(self, url, path):
        command = [programs() / "pg_dump", "--no-owner", "--no-privileges", url]
        lines = subprocess.check_output(command, timeout=120).splitlines(keepends=True)
        path.write_bytes(
            b"".join(line for line in lines if not line.startswith((b"\\restrict", b"\\unrestrict")))
        )

    def load(self, path, url):
        command = [programs() / "psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", "-f", path, url]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120)

    def url(self, database):
        return f"postgresql://grader@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := f'course_{next(self._numbers)}')}")
        return self.url(name)


@contextlib.contextmanager
def running(options="-c fsync=off"):
    """Without fsync it survives any crash but the machine's."""
    with tempfile.TemporaryDirectory(prefix="warpgrade-postgres-") as folder:
        server = Server(Path(folder), options)
        server.start()
        try:
            yield server
        finally:
            server.crash()
