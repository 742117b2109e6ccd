"""A time-stamp authority on loopback, whose stamps `openssl ts` makes."""

import subprocess
from contextlib import contextmanager

from aiohttp import web

from dye4ai_proxy.config import Address
from dye4ai_proxy.listening import serve_app
from support import program
from support.vendor import in_background

_SETTINGS = """
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
ess_cert_id_alg = sha256
default_policy = 1.2.3.4.1
digests = sha256, sha512
"""


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.root, self.down = folder, folder / "root.pem", False
        (folder / "tsa.cnf").write_text(_SETTINGS)
        new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
        self.openssl(f"{new} -subj /CN=Test-root -keyout root.key -out root.pem")
        self.openssl(
            f"{new} -subj /CN=Test-signer -keyout signer.key -out signer.pem -CA root.pem "
            "-CAkey root.key -addext extendedKeyUsage=critical,timeStamping "
            "-addext basicConstraints=critical,CA:FALSE"
        )

    def openssl(self, arguments):
        command = [program("openssl"), *arguments.split()]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout

    @contextmanager
    def running(self):
        async def stamp(request):
            if self.down or request.content_type != "application/timestamp-query":
                return web.Response(status=503)
            (self.folder / "query").write_bytes(await request.read())
            return web.Response(body=self.openssl("ts -reply -config tsa.cnf -queryfile query"))

        app = web.Application()
        app.router.add_post("/stamp", stamp)
        with in_background(serve_app(app, Address("127.0.0.1", 0), "")) as address:
            self.settings = {
                "timestamp_url": f"http://{address}/stamp",
                "timestamp_ca_file": str(self.root),
            }
            yield self
