"""Starts the vendor, and each gateway in front of it, on loopback."""

import json
import os
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import psutil
import trustme

from dye4ai_proxy.listening import free_addresses, listens
from rig.vendor import open_many_files
from support import TOOLS, eventually
from support.site import Site
from support.vendor import COMPANY_KEY

LITELLM = "litellm[proxy]==1.116.0"
PORTKEY = "@portkey-ai/gateway@1.15.2"

_NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{ worker_connections 8192; }}
http {{
    access_log off; client_max_body_size 0; client_body_buffer_size 1m; keepalive_requests 1000000;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    upstream vendor {{ server {vendor}; keepalive 64; keepalive_requests 1000000; }}
    server {{
        listen {address};
        location / {{
            proxy_pass https://vendor; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_buffering off; proxy_ssl_verify on; proxy_ssl_name localhost;
            proxy_ssl_protocols TLSv1.3; proxy_ssl_trusted_certificate {root};
        }}
    }}
}}
"""


@dataclass
class Gateway:
    url: str
    pid: int | None = None
    proxy: str | None = None
    trust: Path | None = None
    headers: dict = field(default_factory=dict)
    translates: bool = False
    """It takes OpenAI's format alone, and writes its answers afresh."""
    streams: bool = True

    @property
    def options(self):
        tls = ssl.create_default_context(cafile=self.trust) if self.trust else True
        headers = {"authorization": f"Bearer {COMPANY_KEY}", "content-type": "application/json"}
        return {"proxy": self.proxy, "ssl": tls, "headers": headers | self.headers}

    @property
    def processes(self):
        return [first := psutil.Process(self.pid), *first.children(True)] if self.pid else []

    def cpu(self):
        """Return its seconds so far. The scheduler counts nanoseconds, where psutil has ticks."""
        threads = (one for p in self.processes for one in Path(f"/proc/{p.pid}/task").iterdir())
        return sum(int((one / "schedstat").read_text().split()[0]) for one in threads) / 1e9

    def megabytes(self):
        return sum(one.memory_info().rss for one in self.processes) / 1e6


class Rig:
    def __init__(self, stack):
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._root, leaf = self.folder / "root.pem", self.folder / "leaf.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self._root)
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(leaf)
        (self._address,) = free_addresses(1)
        self._start([sys.executable, "-m", "rig.vendor", self._address.port, leaf], self._address)
        self._vendor = SimpleNamespace(
            url=f"https://localhost:{self._address.port}", authority=authority
        )

    def direct(self):
        return Gateway(self._vendor.url, trust=self._root)

    def nginx(self):
        (address,), file = free_addresses(1), self.folder / "nginx.conf"
        places = {"folder": self.folder, "vendor": self._address, "root": self._root}
        file.write_text(_NGINX.format(address=address, **places))
        return Gateway(f"http://{address}", self._start(["nginx", "-c", file], address))

    def mitmdump(self):
        (address,), script = free_addresses(1), self.folder / "streaming.py"
        script.write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
        command = [Path(sys.executable).with_name("mitmdump"), "-q", "-m", f"regular@{address}"]
        command += ["--set", f"confdir={self.folder}", "-s", script]
        command += ["--set", f"ssl_verify_upstream_trusted_ca={self._root}"]
        pid, trust = self._start(command, address), self.folder / "mitmproxy-ca-cert.pem"
        eventually((self.folder / "mitmproxy-dhparam.pem").exists)
        return Gateway(self._vendor.url, pid, f"http://{address}", trust)

    def litellm(self):
        if not (program := TOOLS / "litellm/bin/litellm").exists():
            subprocess.run(
                ["uv", "venv", "-q", "-p", sys.executable, TOOLS / "litellm"], check=True
            )
            subprocess.run(["uv", "pip", "install", "-qp", TOOLS / "litellm", LITELLM], check=True)
        (address,), file = free_addresses(1), self.folder / "litellm.yaml"
        route = {"model": "openai/chat-1", "api_base": f"{self._vendor.url}/v1", "api_key": "key"}
        settings = {
            "model_list": [{"model_name": "chat-1", "litellm_params": route}],
            "general_settings": {"master_key": COMPANY_KEY},
            "litellm_settings": {"telemetry": False},
        }
        file.write_text(json.dumps(settings))
        command = [program, "--config", file, "--host", address.host, "--port", address.port]
        env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR"}
        pid = self._start(command, address, SSL_CERT_FILE=str(self._root), **env)
        return Gateway(f"http://{address}", pid, translates=True)

    def portkey(self):
        """It has no telemetry to turn off. It listens on every interface, and fails any stream."""
        script = TOOLS / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
        if not script.exists():
            options = "--silent", "--no-package-lock", "--no-audit", "--ignore-scripts"
            subprocess.run(
                ["npm", "i", *options, "--prefix", TOOLS / "portkey", PORTKEY], check=True
            )
        (address,) = free_addresses(1)
        command = ["node", script, f"--port={address.port}", "--headless"]
        env = {"NODE_EXTRA_CA_CERTS": str(self._root), "NODE_ENV": "production"}
        way = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{self._vendor.url}/v1"}
        pid = self._start(command, address, **env)
        return Gateway(f"http://{address}", pid, headers=way, translates=True, streams=False)

    def ours(self, listener, **dye):
        """Each has a daemon to itself, whose campaign wants plants, so the tap follows."""
        self.site = site = Site(Path(tempfile.mkdtemp(dir=self.folder)), self._vendor)
        site.configure(dye={"idle_seconds": 3600, "gap_seconds": None} | dye)
        site.start(plants=10_000)
        site.serve()
        self._stack.callback(site.stop, kill=True)
        if listener == "base_url":
            return Gateway(f"http://{site.base_url}/acme", site.process.pid)
        return Gateway(
            self._vendor.url, site.process.pid, f"http://{site.proxy}", site.home / "ca.pem"
        )

    def _start(self, command, address, **env):
        env |= {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": str(self.folder)}
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=Path(__file__).parents[1],
            env=env,
            stdout=subprocess.DEVNULL,
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        eventually(lambda: process.poll() is not None or listens(address), 180)
        return process.pid


@contextmanager
def rig():
    open_many_files()
    with ExitStack() as stack:
        yield Rig(stack)
