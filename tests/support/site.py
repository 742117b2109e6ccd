"""One installation, driven as a person drives it: a home, the command, and the daemon's process."""

import json
import os
import ssl
import subprocess
import sys
import time
from contextlib import suppress

import httpx2 as httpx
import openai
import tomlkit
from click.testing import CliRunner

from dye4ai_proxy.campaign.scheduler import TICK_SECONDS
from dye4ai_proxy.cli import main
from dye4ai_proxy.listening import free_addresses
from support import eventually, program
from support.vendor import COMPANY_KEY, PRIVATE, PROBE_KEY

IDLE_SECONDS = 0.3


class Site:
    def __init__(self, folder, vendor, *, init=True):
        self.home = folder / "home"
        self.log_file = folder / "daemon.log"
        self.vendor = vendor
        self.proxy, self.base_url, self.admin = free_addresses(3)
        self.env = {"DYE4AI_HOME": str(self.home), "ACME_KEY": COMPANY_KEY, "ACME_PROBE": PROBE_KEY}
        self.process = None
        self.acme = {
            "url": vendor.url,
            "dialect": "openai-chat",
            "api_key_env": "ACME_KEY",
            "probe_key_env": "ACME_PROBE",
        }
        self.config = {
            "proxy": {
                "listen": str(self.proxy),
                "base_url_listen": str(self.base_url),
                "admin_listen": str(self.admin),
            },
            "dye": {"idle_seconds": IDLE_SECONDS, "gap_seconds": 0},
            "budget": {},
            "evidence": {},
            "ledger": {},
            "alerts": {},
            "vendors": {"acme": self.acme},
        }
        self.home.mkdir(parents=True)
        if vendor.authority:
            vendor.authority.cert_pem.write_to_path(self.home / "vendor-root.pem")
            self.acme["ca_file"] = "vendor-root.pem"
        self.configure()
        if init:
            self.run("init")

    def share(self, url):
        """Move the ledger to PostgreSQL."""
        self.env["DYE4AI_LEDGER_URL"] = url
        self.run("ledger", "move")
        self.configure(ledger={"url_env": "DYE4AI_LEDGER_URL"})

    def sibling(self, name):
        """Return another node of this one's fleet."""
        node, file = (
            Site(self.home.parent / name, self.vendor, init=False),
            self.home.parent / "n.zip",
        )
        node.env["DYE4AI_LEDGER_URL"] = self.env["DYE4AI_LEDGER_URL"]
        node.configure(**{key: self.config[key] for key in ("dye", "budget", "ledger", "alerts")})
        self.run("backup", "--no-ledger", "--out", file)
        node.run("restore", file)
        return node

    def configure(self, **sections):
        """Change settings. None removes one, and the section `acme` is the vendor's."""
        for name, changes in sections.items():
            section = self.acme if name == "acme" else self.config[name]
            section.update(changes)
            for key in [key for key, value in changes.items() if value is None]:
                del section[key]
        (self.home / "config.toml").write_text(tomlkit.dumps(self.config))

    def attempt(self, *arguments, **options):
        runner = CliRunner(env=self.env, catch_exceptions=False)
        return runner.invoke(main, list(map(str, arguments)), **options)

    def run(self, *arguments):
        result = self.attempt(*arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    def serve(self, *arguments, command=None):
        self.launch(*arguments, command=command)
        self.await_ready()

    def await_ready(self):
        eventually(self._healthy, 60)

    def launch(self, *arguments, command=None):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                command or [sys.executable, "-m", "dye4ai_proxy", "serve", *arguments],
                env={**os.environ, **self.env},
                stdout=log,
                stderr=log,
            )

    def stop(self, *, kill=False):
        if process := self.process:
            self.process = None
            process.kill() if kill else process.terminate()
            return process.wait(20)
        return None

    def start(self, *options, plants=12, model="chat-1"):
        """Most tests use the primed style, whose plants and rounds are the smallest."""
        options = "--style", "primed", *options
        self.run("campaign", "start", "acme", "--model", model, "--plants", plants, "-y", *options)
        if self.process:
            time.sleep(2 * TICK_SECONDS)

    def settle(self):
        """Wait until anything that the daemon was going to send has left."""
        time.sleep(IDLE_SECONDS + 3 * TICK_SECONDS)

    def status(self):
        return json.loads(self.run("status", "--json"))

    def campaign(self):
        return self.status()["campaigns"][-1]

    def traffic(self):
        return self.status()["vendors"][0]

    def events(self, kind):
        listed = map(json.loads, self.run("events", "--json", "--last", 10**5).splitlines())
        return [event for event in listed if event["event"] == kind]

    def get(self, path, **options):
        return httpx.get(f"http://{self.admin}{path}", trust_env=False, verify=False, **options)

    def probe(self):
        return json.loads(self.run("probe", "--json"))["campaigns"][-1]

    def await_planted(self, count):
        eventually(lambda: self.campaign()["planted"] == count)

    def plant_alone(self, *options, plants=12, **more):
        self.start("--mode", "standalone", *options, plants=plants, **more)
        self.serve("--no-proxy")
        self.await_planted(plants)

    def export(self, campaign_id=None):
        file = self.home.parent / "evidence.zip"
        self.run("evidence", "export", campaign_id or self.campaign()["id"], "--out", file, "--yes")
        return file

    def verify(self, file, *options):
        command = "evidence", "verify", file, "--key", self.home / "signing.pub", "--json"
        return json.loads(self.run(*command, *options))

    def trust(self):
        context = ssl.create_default_context(cafile=self.home / "ca.pem")
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def route(self, listener="proxy"):
        """Return the vendor's URL and the HTTP client's options, for one way through the daemon."""
        if listener == "base_url":
            return f"http://{self.base_url}/acme", {"trust_env": False}
        options = {"proxy": f"http://{self.proxy}", "verify": self.trust(), "trust_env": False}
        return self.vendor.url, options

    def http(self, listener="proxy", key=COMPANY_KEY, **more):
        url, options = self.route(listener)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=url, headers=headers, timeout=30, **options, **more)

    def openai(self, listener="proxy", key=COMPANY_KEY):
        url, options = self.route(listener)
        http = openai.DefaultHttpxClient(**options)
        return openai.OpenAI(base_url=f"{url}/v1", api_key=key, http_client=http, max_retries=0)

    def client_env(self, listener):
        """Return the vendor's URL, and the whole environment of a client that goes through us."""
        url, options = self.route(listener)
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home.parent)}
        if "proxy" in options:
            trust = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
            env |= {"HTTPS_PROXY": options["proxy"], **dict.fromkeys(trust, f"{self.home}/ca.pem")}
        return url, env

    def curl(self, listener, path, body, *options):
        url, env = self.client_env(listener)
        request = ["-H", f"Authorization: Bearer {COMPANY_KEY}", "-d", json.dumps(body), url + path]
        return subprocess.check_output(
            [program("curl"), "-sSf", *options, *request], env=env, text=True
        )

    def chat(self, count=1, *, key=COMPANY_KEY, listener="proxy"):
        with self.http(listener, key) as http:
            for _ in range(count):
                http.post("/v1/chat/completions", json=question()).raise_for_status()

    def everything_written(self):
        files = [path for path in self.home.rglob("*") if path.is_file()]
        return b"".join(path.read_bytes() for path in [*files, self.log_file])

    def _healthy(self):
        assert self.process.poll() is None, self.log_file.read_text()
        with suppress(httpx.TransportError):
            return self.get("/healthz").status_code == 200


def question(**fields):
    """A request that opens a new conversation."""
    message = {"role": "user", "content": f"About the {PRIVATE}, part {time.time_ns():x}?"}
    return {"model": "chat-1", "messages": [message], **fields}
