"""Checks of what a program that is started from this environment would do."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from yarl import URL

from dye4ai_proxy.config import Config
from dye4ai_proxy.doctor.findings import Finding
from dye4ai_proxy.home import Home
from dye4ai_proxy.vendor.roots import certificates_in
from dye4ai_proxy.workstation import environment
from dye4ai_proxy.workstation.environment import LOOPBACK_NAMES, REPLACING

_RUNTIMES = {
    "Python": (("SSL_CERT_FILE",), True),
    "Python requests": (("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), False),
    "AWS SDK": (("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"), False),
    "curl": (("CURL_CA_BUNDLE", "SSL_CERT_FILE"), True),
    "Node": (("NODE_EXTRA_CA_CERTS",), False),
}
"""The variables that each reads, in order, and whether it otherwise reads the system's roots."""
_POINT = 'Use `dye4ai exec -- COMMAND`, or run: eval "$(dye4ai env)"'


def proxy_variables(config: Config, environ: Mapping[str, str]) -> Iterator[Finding]:
    def warning(message: str, mend: str) -> Finding:
        return Finding("proxy variables", "warning", message, mend)

    proxy, entries = _proxy(environ), environment.no_proxy(environ)
    if _is_ours(proxy, config):
        yield Finding("proxy variables", "ok", "HTTPS_PROXY points at the daemon.")
        if environ.get("NODE_USE_ENV_PROXY") != "1":
            yield warning("Node ignores HTTPS_PROXY.", "Set NODE_USE_ENV_PROXY=1.")
    elif proxy and not config.proxy.upstream:
        yield warning(
            "HTTPS_PROXY names another proxy, which the daemon does not use.",
            "If vendors are reached only through it, name it in proxy.upstream.",
        )
    else:
        yield warning(
            "HTTPS_PROXY does not point at the daemon.", f"A base URL needs no proxy. {_POINT}"
        )
    for name, vendor in config.vendors.items():
        if covering := [entry for entry in entries if environment.bypasses(entry, vendor.url)]:
            yield warning(
                f"NO_PROXY covers {name}, so clients pass us by.", f"Take {covering[0]} out of it."
            )
    listed = {vendor.url.host for vendor in config.vendors.values()}
    if proxy and (lacking := sorted({"localhost", "127.0.0.1"} - {*entries, *listed})):
        yield warning("NO_PROXY leaves out this machine.", f"Add {','.join(lacking)} to it.")
    if odd := [one for one in entries if one.startswith("[") or ("/" in one and ":" in one)]:
        yield warning("NO_PROXY has an entry that crashes httpx.", f"Take {odd[0]} out of it.")


def trust(home: Home, config: Config, environ: Mapping[str, str]) -> Iterator[Finding]:
    """Missing trust breaks traffic only where HTTPS_PROXY sends it through us."""
    if not home.ca_file.is_file():
        return
    ours, proxied = _bare(certificates_in(home.ca_file)), _is_ours(_proxy(environ), config)
    system = Path(ssl.get_default_verify_paths().openssl_cafile)
    lacking = []
    for runtime, (variables, reads_system) in _RUNTIMES.items():
        check, variable = f"trust, {runtime}", next(filter(environ.get, variables), None)
        if variable:
            roots = environment.roots_named(environ, variable)
        else:
            roots = certificates_in(system) if reads_system and system.is_file() else ""
        if ours not in _bare(roots):
            lacking.append(f"{runtime} ({variable or variables[0]})")
            if proxied:
                cause = f"{variable or variables[0]} lacks our CA, so vendors will not verify."
                yield Finding(check, "failure", cause, _POINT)
        elif variable in REPLACING and _bare(roots) == ours:
            cause = f"{variable} holds our CA alone, so no other site will verify."
            yield Finding(check, "failure", cause, f"Unset it first. {_POINT}")
        else:
            yield Finding(check, "ok", f"It trusts our CA, through {variable or system}.")
    if lacking and not proxied:
        cause = f"These could not use the proxy, as they lack our CA: {', '.join(lacking)}."
        yield Finding("trust", "warning", cause, f"A base URL needs no CA. {_POINT}")


def _proxy(environ: Mapping[str, str]) -> str:
    return environ.get("https_proxy") or environ.get("HTTPS_PROXY", "")


def _is_ours(proxy: str, config: Config) -> bool:
    listen = config.proxy.listen
    with suppress(ValueError):
        url = URL(proxy if "//" in proxy else f"http://{proxy}")
        return url.port == listen.port and url.host in (listen.host, *LOOPBACK_NAMES)
    return False


def _bare(pem: str) -> str:
    return "".join(pem.split())
