import os
import shutil
import time

import pytest


def eventually(condition, seconds=20):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def program(name, path=None):
    """Return a program's path. Without it a test skips, except in CI."""
    if found := shutil.which(name, path=path):
        return found
    if os.environ.get("DYE4AI_TEST_REQUIRE_PROGRAMS"):
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"{name} is not installed")
