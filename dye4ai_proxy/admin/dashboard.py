"""The dashboard: one page with no script, which shows no secret and no answer."""

from dye4ai_proxy.admin.overview import Overview
from dye4ai_proxy.campaign.status import MENDS
from dye4ai_proxy.campaign.summary import Summary
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.report.pages import render
from dye4ai_proxy.verdict.rules import Verdict

_GRAVEST_FIRST = (
    Verdict.DETECTED,
    Verdict.RETAINED,
    Verdict.CONFOUNDED,
    Verdict.NOT_DETECTED,
    Verdict.INSUFFICIENT,
)


def dashboard(overview: Overview | None, fault: Dye4AIError | None) -> str:
    by_vendor: dict[str, list[Summary]] = {}
    newest_first = reversed(overview.campaigns if overview else [])
    for one in sorted(newest_first, key=lambda one: _GRAVEST_FIRST.index(one.standing.verdict)):
        by_vendor.setdefault(one.standing.vendor, []).append(one)
    return render(
        "dashboard.html", overview=overview, fault=fault, by_vendor=by_vendor, mends=MENDS
    )
