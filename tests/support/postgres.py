"""A real PostgreSQL behind the ledger's `Database`, to hold its SQL to both engines."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from shutil import chown

import psycopg

from dye4ai_proxy.ledger.database import Database
from support import program


class Postgres(Database):
    def __init__(self, host, schema):
        self._connection = psycopg.connect(
            host=host, user="test", dbname="postgres", autocommit=True
        )
        self._connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {schema}; SET search_path = {schema}"
        )

    @contextmanager
    def transaction(self, *, write):
        with self._connection.transaction():
            if write:
                self._connection.execute("SELECT pg_advisory_xact_lock(1)")
            yield

    def close(self):
        self._connection.close()

    def _execute(self, sql, values):
        cursor = self._connection.execute(sql.replace("?", "%s"), values)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def postgres_server():
    """Yield the folder of a new server's socket."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    pg_ctl = program("pg_ctl", os.pathsep.join([*debian, os.environ["PATH"]]))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            chown(folder, user)

        def control(*arguments):
            command = [pg_ctl, "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        control("init", "-o", "--username test --auth trust --encoding UTF8 --no-locale --no-sync")
        control("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F")
        try:
            yield folder
        finally:
            control("stop", "-m", "immediate")
