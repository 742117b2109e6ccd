"""Makes a stock mitmdump into a company's TLS-inspecting proxy that wants a login."""

import os
from base64 import b64encode

from mitmproxy import http

_LOGIN = "Basic " + b64encode(b"gateway:p@ss:w/d").decode()
_SCHEME = os.environ.get("PARENT_SCHEME", "Basic")
_tunnels = set()


def http_connect(flow):
    if flow.request.headers.pop("proxy-authorization", None) == _LOGIN and _SCHEME == "Basic":
        _tunnels.add(flow.client_conn.id)
    else:
        flow.response = http.Response.make(407, headers={"Proxy-Authenticate": _SCHEME})


def requestheaders(flow):
    flow.request.headers["via"] = "parent"
    in_tunnel = flow.client_conn.id in _tunnels
    if not in_tunnel and flow.request.headers.pop("proxy-authorization", None) != _LOGIN:
        flow.response = http.Response.make(407)
