import inspect
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools"
"""Where .ci/run installs other people's programs."""


def eventually(condition, seconds=40):
    """Return the condition's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.03
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        # Asking can cost more than the work that is waited for.
        time.sleep(pause := min(1.5 * pause, 0.3))
    return value


def program(name, path=None):
    """Return a program's path. Without it a test skips, except in CI."""
    if found := shutil.which(name, path=path):
        return found
    return lacking(f"{name} is not installed")


def lacking(why):
    (pytest.fail if os.environ.get("DYE4AI_TEST_REQUIRE_PROGRAMS") else pytest.skip)(why)


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        print(log.read_text()[-4000:])


def in_own_network(test):
    """Run a test in new network and mount namespaces, from which no packet can leave."""
    if os.environ.get("DYE4AI_TEST_OWN_NETWORK"):
        return test

    @wraps(test)
    def from_outside(request):
        unshare = [program("unshare"), "--net", "--mount"]
        if subprocess.run([*unshare, program("ip"), "link"], capture_output=True).returncode:
            lacking("network namespaces need root")
        pytest_ = [sys.executable, "-m", "pytest", "-q", "-rs", "-n0", "-p", "no:cacheprovider"]
        result = subprocess.run(
            [
                *unshare,
                "sh",
                "-ec",
                'ip link set lo up; exec "$@"',
                "-",
                *pytest_,
                request.node.nodeid,
            ],
            env={**os.environ, "DYE4AI_TEST_OWN_NETWORK": "1"},
            cwd=request.config.rootpath,
            capture_output=True,
            text=True,
        )
        if "1 skipped" in result.stdout:
            pytest.skip(result.stdout)
        assert "1 passed" in result.stdout, result.stdout + result.stderr

    from_outside.__signature__ = inspect.signature(from_outside, follow_wrapped=False)
    return from_outside


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
