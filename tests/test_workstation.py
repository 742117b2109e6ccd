"""Keys, `exec`, `env`, `doctor` and the user's service."""

import json
import os
import plistlib
import re
import subprocess
import sys

import keyring
import pytest
from aiohttp import web
from keyring.backend import KeyringBackend

from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.keychain import Keychain
from support import program
from support.vendor import COMPANY_KEY, MockVendor

DYE4AI = [sys.executable, "-m", "dye4ai_proxy"]


@pytest.fixture
def ring():
    class Scripted(KeyringBackend, dict):
        """It stands in for a desktop's keyring."""

        priority = 0
        get_password = lambda self, *name: self.get(name)  # noqa: E731
        set_password = lambda self, *entry: self.update({entry[:2]: entry[2]})  # noqa: E731
        delete_password = lambda self, *name: self.pop(name)  # noqa: E731

    real = keyring.get_keyring()
    keyring.set_keyring(ring := Scripted())
    yield ring
    keyring.set_keyring(real)


def test_a_key_is_found_in_each_place_in_turn_however_its_file_was_saved(tmp_path, ring):
    for name in ("stored", "credentials", "named"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "KEY").write_bytes(f"{name}\r\n".encode("utf-8-sig"))
    ring["dye4ai", "KEY"] = "keyring"
    environ = {
        "CREDENTIALS_DIRECTORY": str(tmp_path / "credentials"),
        "KEY_FILE": str(tmp_path / "named" / "KEY"),
        "KEY": "environment",
    }
    keychain = Keychain(tmp_path / "stored", environ)
    for place in ("environment", "named", "credentials"):
        assert keychain.require("KEY", "setting") == place
        environ.popitem()
    assert keychain.require("KEY", "setting") == "stored"
    (tmp_path / "stored" / "KEY").write_bytes("key".encode("utf-16"))
    with pytest.raises(ConfigError, match="UTF-8"):
        keychain.require("KEY", "setting")
    (tmp_path / "stored" / "KEY").unlink()
    assert keychain.require("KEY", "setting") == "keyring"


def test_a_key_goes_to_disk_only_when_asked(site, request):
    refused = site.attempt("key", "set", "ACME_KEY", input=COMPANY_KEY)
    assert "Add --file" in refused.stderr
    ring = request.getfixturevalue("ring")
    site.attempt("key", "set", "ACME_KEY", input=COMPANY_KEY)
    assert ring == {("dye4ai", "ACME_KEY"): COMPANY_KEY}
    site.log_file.touch()
    assert COMPANY_KEY.encode() not in site.everything_written()
    site.attempt("key", "set", "ACME_KEY", "--file", input=COMPANY_KEY)
    assert (site.home / "api-keys" / "ACME_KEY").stat().st_mode & 0o077 == 0
    site.run("key", "remove", "ACME_KEY")
    assert (ring, list((site.home / "api-keys").iterdir())) == ({}, [])


def test_under_exec_each_runtime_verifies_a_listed_and_an_unlisted_host(site, vendor, tmp_path):
    """Node before 22.21 ignores the proxy variables, so its script reads them itself."""
    node = """
    for (const url of process.argv.slice(1))
      require("http")
        .request(process.env.HTTPS_PROXY, { method: "CONNECT", path: new URL(url).host })
        .on("connect", (_, socket) => {
          const tls = require("tls").connect({ socket, servername: "localhost" }, () => {
            console.log(tls.authorized ? 200 : 0);
            tls.destroy();
          });
        }).end();
    """
    python = "import sys, {0}\nfor url in sys.argv[1:]: print({0}.get(url).status_code)"
    curl = [program("curl"), "-sS", "-o", os.devnull, "-o", os.devnull, "-w", "%{http_code} "]
    with MockVendor(tls=True).running() as other:
        other.authority.cert_pem.write_to_path(in_use := tmp_path / "in use.pem")
        env = site.env | {"PATH": os.environ["PATH"], "NO_PROXY": "localhost,intranet.test"}
        env |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(in_use))

        def under_exec(*command):
            run = [*DYE4AI, "exec", "--", *command]
            return subprocess.run(run, env=env, capture_output=True, text=True, timeout=60)

        direct = under_exec("sh", "-c", 'echo "[$HTTPS_PROXY]"; exit 7')
        assert (direct.returncode, direct.stdout) == (7, "[]\n")
        assert "goes direct" in direct.stderr
        site.serve()
        for command in (
            [sys.executable, "-c", python.format("httpx2")],
            [sys.executable, "-c", python.format("requests")],
            curl,
            [program("node"), "-e", node],
        ):
            result = under_exec(*command, *(f"{one.url}/v1/models" for one in (vendor, other)))
            assert result.stdout.split() == ["200", "200"], result.stderr
    assert "Cannot run 'no-such-program'" in under_exec("no-such-program").stderr

    script = 'eval "$("$@" env)"; eval "$("$@" env)"; echo "$NO_PROXY"; "$@" doctor --json'
    shown = subprocess.check_output(["sh", "-c", script, "-", *DYE4AI], env=env, text=True)
    bypassed, _, report = shown.partition("\n")
    assert bypassed == "intranet.test,127.0.0.1,::1"
    assert [one["check"] for one in json.loads(report)["checks"] if one["mend"]] == ["alerts"]
    site.stop()
    assert site.traffic()["requests_seen"] == 3


@pytest.mark.parametrize(
    ("env", "headers", "check", "words"),
    [
        ({"ACME_KEY": None}, {}, "acme, keys", "dye4ai key set ACME_KEY"),
        ({"ACME_PROBE": COMPANY_KEY}, {}, "acme, two accounts", "is a planting key"),
        ({"ACME_PROBE": "revoked"}, {}, "acme, unrelated account", "refuses the key"),
        ({}, {"openai-organization": "corp"}, "acme, two accounts", "one account"),
        ({}, {"x-litellm-version": "1"}, "acme, url", "routing gateway"),
        ({}, {"date": "Mon, 01 Jan 2024 00:00:00 GMT"}, "acme, clock", "ahead of the vendor's"),
        ({"HTTPS_PROXY": "PROXY"}, {}, "trust, Node", "NODE_EXTRA_CA_CERTS lacks"),
        ({"HTTPS_PROXY": "PROXY"}, {}, "trust, AWS SDK", "AWS_CA_BUNDLE lacks"),
        ({"SSL_CERT_FILE": "CA"}, {}, "trust, Python", "our CA alone"),
        ({"HTTPS_PROXY": "http://corp:3128"}, {}, "proxy variables", "proxy.upstream"),
        ({"HTTPS_PROXY": "PROXY"}, {}, "proxy variables", "Add 127.0.0.1"),
        ({"NO_PROXY": ".localhost"}, {}, "proxy variables", "covers acme"),
        ({"NO_PROXY": "[::1]"}, {}, "proxy variables", "crashes httpx"),
    ],
)
def test_doctor_names_each_fault_and_its_mend(site, vendor, env, headers, check, words):
    async def refuse(request, record):
        return None if record.key else web.Response(status=401)

    def mends():
        result = site.attempt("doctor", "--json")
        found = json.loads(result.stdout)["checks"]
        assert result.exit_code == any(one["level"] == "failure" for one in found)
        return " ".join(f"{one['message']} {one['mend']}" for one in found if one["check"] == check)

    vendor.override = refuse
    site.env |= {name: None for name in os.environ if re.search("_proxy|_ca_|ssl_", name.lower())}
    assert words not in mends()
    known = {"PROXY": f"http://{site.proxy}", "CA": str(site.home / "ca.pem")}
    site.env |= {name: known.get(value, value) for name, value in env.items()}
    vendor.headers = headers
    assert words in mends()
    assert {one.method for one in vendor.received} == {"GET"}


def test_doctor_names_a_vendor_that_cannot_be_trusted(site):
    site.configure(acme={"ca_file": None})
    assert "ca_file" in site.attempt("doctor").stdout


def test_the_service_is_installed_with_no_key_in_it_and_leaves_no_trace(site, tmp_path):
    """The systemctl is a stand-in that notes its orders."""
    (user := tmp_path / "a user").mkdir()
    (systemctl := tmp_path / "systemctl").write_text(f'#!/bin/sh\necho "$*" >> {tmp_path}/orders')
    systemctl.chmod(0o755)
    site.home = site.home.rename(tmp_path / 'a "100%" $home')
    site.env |= {"HOME": str(user), "XDG_CONFIG_HOME": str(user), "DYE4AI_HOME": str(site.home)}
    site.env["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    assert "dye4ai key set ACME_PROBE" in site.attempt("service", "install").stderr
    assert not (tmp_path / "orders").exists()
    for name in ("ACME_KEY", "ACME_PROBE"):
        site.attempt("key", "set", name, "--file", input=site.env.pop(name))
    before = sorted(site.home.rglob("*"))

    site.run("service", "install")
    unit = user / "systemd" / "user" / "dye4ai.service"
    assert COMPANY_KEY not in unit.read_text()
    assert 'a \\x22100%%\\x22 $home"' in unit.read_text()
    verify = [program("systemd-analyze"), "verify", unit]
    assert subprocess.check_output(verify, stderr=subprocess.STDOUT) == b""
    site.serve()
    site.run("env")
    site.stop()
    site.run("service", "uninstall")
    orders = (tmp_path / "orders").read_text().replace("--user ", "").splitlines()
    assert [order for order in orders if order != "daemon-reload"] == [
        "enable dye4ai",
        "restart dye4ai",
        "disable --now dye4ai",
    ]
    assert not any(user.iterdir())
    assert sorted(site.home.rglob("*")) == before


def test_on_macos_the_service_is_a_launchd_agent(site, tmp_path, monkeypatch):
    """Only the file is checked: no launchd runs here."""
    site.env |= {"HOME": str(tmp_path), "PATH": str(tmp_path)}
    site.run("service", "uninstall")
    monkeypatch.setattr(sys, "platform", "darwin")
    site.run("service", "install")
    agent = plistlib.loads((file := tmp_path / "Library/LaunchAgents/dye4ai.plist").read_bytes())
    assert agent["ProgramArguments"] == [sys.executable, "-P", "-m", "dye4ai_proxy", "serve"]
    assert agent["EnvironmentVariables"] == {"DYE4AI_HOME": str(site.home)}
    site.run("service", "uninstall")
    assert not file.exists()
