"""Checks of each vendor. Each key asks once for the list of models, which costs no tokens."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

import aiohttp

from dye4ai_proxy.campaign.rounds import HALTS
from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Request, Response, Skipped
from dye4ai_proxy.doctor.findings import Finding, clock, failed
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.home import Home
from dye4ai_proxy.vendor import signals
from dye4ai_proxy.vendor.accounts import Account, Accounts
from dye4ai_proxy.vendor.client import fetch
from dye4ai_proxy.vendor.network import Network, explain
from dye4ai_proxy.verdict.flags import is_tuned

TIMEOUT_SECONDS = 15

_ROUTER_HEADER = re.compile(r"x-litellm-|x-portkey-|helicone-|cf-aig-|x-openrouter-|x-kong-llm")
_CLOSED_FAMILIES = [re.compile(name) for name in (r"\bgpt-\d", r"\bclaude-", r"\bgemini-")]
"""No maker serves another's closed models."""


@dataclass(frozen=True)
class _Listing:
    response: Response
    models: list[str]
    skew: float | None


async def examine(home: Home, config: Config) -> list[Finding]:
    if not config.vendors:
        return [Finding("vendors", "warning", "None is listed.", "Run `dye4ai vendor add`.")]
    try:
        async with Network.open(home, config) as network:
            each = (_vendor(name, home, config, network) for name in config.vendors)
            return [finding for found in await asyncio.gather(*each) for finding in found]
    except Dye4AIError as error:
        return [failed("vendors", error)]


async def _vendor(name: str, home: Home, config: Config, network: Network) -> list[Finding]:
    try:
        accounts = Accounts.load(name, config.vendor(name), home.keychain)
    except Dye4AIError as error:
        return [failed(f"{name}, keys", error)]
    findings, listings = [], {}
    for account in reversed(accounts.probed):
        check = f"{name}, {account.role} account"
        try:
            listings[account.role] = listing = await _list(account, network)
            findings.append(_acceptance(check, account, listing.response.status))
        except (aiohttp.ClientError, TimeoutError) as error:
            findings.append(
                Finding(check, "failure", f"No answer from {account.origin}.", explain(error))
            )
        except Skipped as halt:
            findings.append(Finding(check, "failure", "It has no token.", HALTS[halt.reason]))
    vendor = config.vendor(name)
    wants_two = bool(vendor.probe_key_env or vendor.probe_token_command)
    findings += _relation(f"{name}, two accounts", accounts, wants_two, list(listings.values()))
    if listing_ := listings.get("planting"):
        findings += _router(f"{name}, url", accounts.planting, listing_)
        if listing_.skew is not None:
            findings.append(clock(f"{name}, clock", listing_.skew, "the vendor's"))
    return findings


async def _list(account: Account, network: Network) -> _Listing:
    dialect = account.dialect
    request = Request(dialect.models_target(account.path) or "/", dict(dialect.fresh_headers), b"")
    async with asyncio.timeout(TIMEOUT_SECONDS):
        signed = await account.credential.sign("GET", account.origin, request)
        response = await fetch(network, account, "GET", signed)
    models, skew = [], None
    with suppress(Skipped):
        models = dialect.read_models(response)
    with suppress(ValueError):
        skew = time.time() - parsedate_to_datetime(response.headers.get("date", "")).timestamp()
    return _Listing(response, models, skew)


def _acceptance(check: str, account: Account, status: int) -> Finding:
    if status == 200 and account.dialect.models_target(account.path):
        return Finding(check, "ok", f"{account.origin} answers, and takes the key.")
    if status == 401:
        setting = "api_key_env" if account.role == "planting" else "probe_key_env"
        return Finding(check, "failure", "The vendor refuses the key.", f"Replace {setting}'s.")
    return Finding(
        check,
        "warning",
        f"{account.origin} answers {status}, but lists no models, so the key is untested.",
        "If `dye4ai probe` fails too, check the key's rights, and the vendor's dialect and path.",
    )


def _relation(
    check: str, accounts: Accounts, wants_two: bool, listings: list[_Listing]
) -> Iterator[Finding]:
    mend = "Put a key of an unrelated account, with its own billing, in probe_key_env."
    if not accounts.unrelated:
        cause = "The probe key is a planting key." if wants_two else "There is no probe key."
        consequence = f"{cause} No verdict can pass `retained`."
        yield Finding(check, "failure" if wants_two else "warning", consequence, mend)
    elif len(listings) == 2:
        first, second = (signals.organization(one.response.headers) for one in listings)
        tuned = set.intersection(*(set(filter(is_tuned, one.models)) for one in listings))
        if tuned or (first and first == second):
            sign = "see the same tuned models" if tuned else "name the same organisation"
            yield Finding(check, "failure", f"The two keys {sign}, so they are one account.", mend)
        elif first and second:
            yield Finding(check, "ok", "The two keys name different organisations.")
        else:
            unknown = "The vendor does not say whose a key is, so make sure of it yourself."
            yield Finding(check, "ok", f"The two keys differ. {unknown}")


def _router(check: str, account: Account, listing: _Listing) -> Iterator[Finding]:
    makers = sum(any(map(family.search, listing.models)) for family in _CLOSED_FAMILIES)
    marked = any(map(_ROUTER_HEADER.match, listing.response.headers))
    if marked or makers > 1 or account.origin.host == "openrouter.ai":
        yield Finding(
            check,
            "warning",
            "It looks like a routing gateway. A fallback could carry a fork to another vendor, "
            "and both keys may stand for one account there.",
            "Put dye4ai between that gateway and the vendors, and list the vendors' own URLs.",
        )
