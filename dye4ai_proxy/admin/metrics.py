"""Prometheus metrics. All but the tap's come from the ledger, so every node gives the same."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dye4ai_proxy.admin.blindness import CAUSES
from dye4ai_proxy.admin.overview import Overview
from dye4ai_proxy.verdict.rules import Verdict

type Samples = Iterable[tuple[Mapping[str, str], float]]


@dataclass(frozen=True)
class Metrics:
    overview: Overview | None
    """None while the ledger cannot be read."""
    tap_holds: tuple[int, int]

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield _metric("ledger_up", "Whether the ledger can be read.", [({}, bool(self.overview))])
        for name, held in zip(("conversations", "bytes"), self.tap_holds, strict=True):
            yield _metric(f"tap_{name}", "Held in this worker's memory.", [({}, held)])
        if overview := self.overview:
            yield _metric("paused", "Whether all sending is paused.", [({}, overview.paused)])
            yield from _campaigns(overview)
            yield from _vendors(overview)


def _campaigns(overview: Overview) -> Iterator[Metric]:
    standings = (summary.standing for summary in overview.campaigns)
    each = [({"vendor": one.vendor, "campaign": one.id}, one) for one in standings]
    blind = {(spot.campaign.id, spot.cause) for spot in overview.blind}
    for field, about in (
        ("planted", "Plants that the vendor answered."),
        ("target", "Plants wanted."),
        ("looks", "Looks taken."),
        ("p_value", "Corrected for every look."),
    ):
        yield _metric(f"campaign_{field}", about, [(k, getattr(one, field)) for k, one in each])
    yield _metric(
        "campaign_verdict",
        "1 for the verdict that holds.",
        [(k | {"verdict": v}, one.verdict is v) for k, one in each for v in Verdict],
    )
    yield _metric(
        "campaign_blind",
        "1 while the audit is blind for this cause.",
        [(k | {"cause": cause}, (one.id, cause) in blind) for k, one in each for cause in CAUSES],
    )
    yield _metric(
        "campaign_last_round_timestamp_seconds",
        "When the last probe round finished.",
        [
            (k, datetime.fromisoformat(one.last_round_at).timestamp())
            for k, one in each
            if one.last_round_at
        ],
    )


def _vendors(overview: Overview) -> Iterator[Metric]:
    each = [({"vendor": one.name}, one) for one in overview.vendors]
    for name, field, about in (
        ("requests_total", "requests_seen", "Employees' requests."),
        ("conversations_total", "conversations_seen", "Conversations followed to their end."),
        ("conversations_dyed_total", "conversations_dyed", "Conversations that were dyed."),
    ):
        yield _metric(name, about, [(k, getattr(one, field)) for k, one in each])
    for name, field, label, about in (
        ("conversations_skipped_total", "skipped", "reason", "Conversations not dyed."),
        ("requests_unfollowed_total", "unfollowed", "reason", "Requests that passed unread."),
        ("spent_today", "spent_today", "unit", "Our own use, since midnight UTC."),
        ("daily_budget", "budget", "unit", "The most that a day may use."),
    ):
        parts = ((k, part) for k, one in each for part in getattr(one, field).items())
        yield _metric(name, about, [(k | {label: key}, value) for k, (key, value) in parts])


def _metric(name: str, about: str, samples: Samples) -> Metric:
    family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = family(f"dye4ai_{name}", about)
    for labels, value in samples:
        metric.add_sample(f"dye4ai_{name}", dict(labels), value)
    return metric
