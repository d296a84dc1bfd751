import os
import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import pytest


@pytest.fixture(scope="session")
def postgres():
    """The address of a throwaway PostgreSQL server, which listens only on a socket in its own folder."""
    installed = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    control = next(filter(None, installed), None)
    if not (control and find_spec("psycopg")):
        pytest.skip("needs PostgreSQL and psycopg")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*arguments):
            command = [control, "-D", f"{folder}/data", "--silent", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, timeout=120)

        pg_ctl("init", "-o", "--username=tester --auth=trust --encoding=UTF8 --no-locale --no-sync")
        pg_ctl("start", "-l", f"{folder}/log", "-o", f"-k {folder} -c listen_addresses='' -c fsync=off -p 5432")
        try:
            yield f"postgresql://tester@{quote(folder, safe='')}:5432/postgres"
        finally:
            pg_ctl("stop", "-m", "immediate")


@pytest.fixture(params=["onnx", "duckdb", "sqlite", "postgres"])
def engine(request, tmp_path):
    """The keywords of `export` for each engine that runs here."""
    if request.param == "onnx":
        return {"output": tmp_path / "model.onnx"}
    database = request.getfixturevalue("postgres") if request.param == "postgres" else None
    return {"output": tmp_path / "model.sql", "dialect": request.param, "table": "t", "database": database}
