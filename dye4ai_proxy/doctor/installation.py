"""Checks of the home and its daemon."""

import shutil
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from dye4ai_proxy.admin.channels import channels
from dye4ai_proxy.campaign.opening import open_campaign
from dye4ai_proxy.config import Config
from dye4ai_proxy.doctor.findings import Finding, clock, failed
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.gateway.ca import Authority, decrypted_hosts
from dye4ai_proxy.home import Home
from dye4ai_proxy.ledger import campaigns, events
from dye4ai_proxy.ledger.location import open_ledger
from dye4ai_proxy.listening import listens

EXPIRY_NOTICE = timedelta(60)
LEAST_FREE_BYTES = 100 * 2**20


def authority(home: Home, config: Config) -> Finding:
    try:
        (ca := Authority.load(home)).require(decrypted_hosts(config))
    except Dye4AIError as error:
        return failed("ca", error)
    if ca.expires_at < datetime.now(UTC) + EXPIRY_NOTICE:
        return Finding("ca", "warning", f"The CA expires on {ca.expires_at:%F}.", ca.renewal)
    return Finding("ca", "ok", f"The CA covers every listed vendor until {ca.expires_at:%F}.")


async def ledger(home: Home, config: Config) -> Finding:
    try:
        async with open_ledger(home, config) as opened:
            skew = await opened.write(lambda db: time.time() - db.now())
            for stored in await opened.read(campaigns.stored):
                open_campaign(stored, home.keys())
    except Dye4AIError as error:
        return failed("ledger", error)
    if (finding := clock("ledger", skew, "the database's")).mend:
        return finding
    if shutil.disk_usage(home.root).free < LEAST_FREE_BYTES:
        return Finding("ledger", "failure", "The home's disk is nearly full.", "Free some space.")
    return Finding("ledger", "ok", "The ledger takes writes, and this home's keys open it.")


def daemon(home: Home, config: Config) -> Finding:
    admin = config.proxy.admin_listen.from_here
    match home.is_served(), listens(admin):
        case True, True:
            return Finding("daemon", "ok", f"It runs. The dashboard is at http://{admin}/")
        case False, True:
            taken = f"Another program listens at {admin}."
            return Finding("daemon", "failure", taken, "Stop it, or change proxy.admin_listen.")
        case _:
            start = "Run `dye4ai serve`, or `dye4ai service install`."
            return Finding("daemon", "warning", f"No daemon answers at {admin}.", start)


def logins(home: Home, config: Config) -> Iterator[Finding]:
    for setting in ("login_env", "admin_login_env"):
        try:
            home.keychain.login(getattr(config.proxy, setting), f"proxy.{setting}")
        except Dye4AIError as error:
            yield failed("login", error)


def alerts(home: Home, config: Config, *, send: bool) -> Iterator[Finding]:
    try:
        _, *named = channels(config, home.keychain)
    except Dye4AIError as error:
        yield failed("alerts", error)
        return
    if not named:
        mend = "Set alerts.notify_env or alerts.syslog."
        yield Finding(
            "alerts", "failure" if send else "warning", "Alerts go to the daemon's log alone.", mend
        )
    test = events.new("alert", time.time(), "This is a test of Dye4AI's alerts.", cause="test")
    for channel in named:
        try:
            if send:
                channel.send(test)
            done = "A test was sent to" if send else "Add --test-alert to try"
            yield Finding("alerts", "ok", f"{done} {channel.name}.")
        except Dye4AIError as error:
            yield failed("alerts", error)
