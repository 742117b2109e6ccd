import os

import pytest
from hypothesis import settings

from support.postgres import postgres_server
from support.site import Site
from support.vendor import MockVendor

# Tests run side by side, and torch's threads would spin while they wait for each other's core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_real_home(tmp_path, monkeypatch):
    monkeypatch.setenv("DYE4AI_HOME", str(tmp_path / "default-home"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def vendor():
    with MockVendor(tls=True).running() as vendor:
        yield vendor


@pytest.fixture(params=["proxy", "base_url"])
def listener(request):
    return request.param


@pytest.fixture
def site(tmp_path, vendor):
    site = Site(tmp_path, vendor)
    yield site
    site.stop()
    if site.log_file.exists():
        print(site.log_file.read_text())
