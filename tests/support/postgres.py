"""A real PostgreSQL, on a socket of its own."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from shutil import chown

import psycopg

from support import program


class Server:
    def __init__(self, folder):
        debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
        self._pg_ctl = program("pg_ctl", os.pathsep.join([*debian, os.environ["PATH"]]))
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = folder
        if self._user:
            chown(folder, self._user)
        self._control("init", "-o", "-U test --auth trust --encoding UTF8 --no-locale --no-sync")

    def start(self):
        self._control("start", "-l", f"{self._folder}/log", "-o", f"-k {self._folder} -h '' -F")

    def stop(self):
        self._control("stop", "-m", "immediate")

    def new_url(self):
        """Return the URL of an empty schema."""
        url, schema = f"postgresql://test@/postgres?host={self._folder}", f"s{token_hex(4)}"
        with psycopg.connect(url) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{url}&options=-csearch_path%3D{schema}"

    def _control(self, *arguments):
        command = [self._pg_ctl, "--silent", "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True)


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        (server := Server(folder)).start()
        try:
            yield server
        finally:
            server.stop()
