"""The variables that send a program through the proxy, and leave all its other traffic whole."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from yarl import URL

from dye4ai_proxy.config import Config, Origin
from dye4ai_proxy.home import Home, write_file
from dye4ai_proxy.vendor.roots import certificates_in, public_roots

REPLACING = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
"""These take the place of a runtime's roots, which unlisted hosts still need."""
ADDING = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def through_proxy(home: Home, config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    origins = [vendor.url for vendor in config.vendors.values()]
    bypassed = dict.fromkeys([*no_proxy(environ), *LOOPBACK_NAMES])
    kept = [entry for entry in bypassed if not any(bypasses(entry, one) for one in origins)]
    proxies = {"HTTPS_PROXY": proxy_url(home, config), "NO_PROXY": ",".join(kept)}
    if any(origin.scheme == "http" for origin in origins):
        proxies["HTTP_PROXY"] = proxies["HTTPS_PROXY"]
    ours, public = certificates_in(home.require(home.ca_file)), public_roots()
    trust = {}
    for name in (*REPLACING, *ADDING):
        roots = roots_named(environ, name) or public * (name in REPLACING)
        trust[name] = _kept(home, roots if ours.strip() in roots else roots + ours)
    lower_case = {name.lower(): value for name, value in proxies.items()}
    return proxies | lower_case | trust | {"NODE_USE_ENV_PROXY": "1"}


def proxy_url(home: Home, config: Config) -> str:
    url = URL(f"http://{config.proxy.listen.from_here}")
    if login := home.keychain.login(config.proxy.login_env, "proxy.login_env"):
        user, _, password = login.pair.partition(":")
        url = url.with_user(user).with_password(password)
    return str(url)


def no_proxy(environ: Mapping[str, str]) -> list[str]:
    listed = f"{environ.get('NO_PROXY', '')},{environ.get('no_proxy', '')}"
    return list(dict.fromkeys(listed.replace(",", " ").split()))


def bypasses(entry: str, origin: Origin) -> bool:
    """Whether some client would take this entry of NO_PROXY to cover `origin`."""
    name = entry.lower().removesuffix(f":{origin.port}").lstrip("*.")
    return not name or f".{origin.host}".endswith(f".{name}")


def roots_named(environ: Mapping[str, str], variable: str) -> str:
    file = Path(environ.get(variable, ""))
    return certificates_in(file) if file.is_file() else ""


def _kept(home: Home, roots: str) -> str:
    """A program reads its file for as long as it runs, so none is ever changed."""
    content = roots.strip().encode() + b"\n"
    file = home.tls_folder / f"trust-{sha256(content).hexdigest()[:16]}.pem"
    if not file.exists():
        write_file(file, content, public=True)
    return str(file)
