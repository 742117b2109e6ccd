"""Our own requests obey the vendor's signals, and yield to the employees'."""

import sys
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from dye4ai_proxy.vendor import signals
from support import eventually
from support.site import question


def refusing(vendor, refusal):
    """Answer our requests with `refusal(record)`, unless that is None. Return when each came."""
    times = []

    async def answer(request, record):
        if record.is_ours:
            times.append(time.monotonic())
            return refusal(record)
        return None

    vendor.override = answer
    return times


def error(status, message="No.", **headers):
    fields = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=fields)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "20"}, "", 20),
        ({"retry-after": "20", "retry-after-ms": "1500"}, "", 1.5),
        ({}, '{"retryDelay": "1m2.5s"}', 62.5),
        ({"retry-after": formatdate(0, usegmt=True)}, "", 0),
        ({"retry-after": "1e99"}, "", signals.MAX_WAIT),
        ({"retry-after": "nan"}, "", None),
        ({"retry-after": "soon"}, "", None),
    ],
)
def test_each_way_to_ask_for_a_wait_is_read(headers, body, seconds):
    assert signals.asked_wait(headers, body) == seconds


def test_retry_after_holds_and_each_attempt_is_charged_but_the_plant_counts_once(site, vendor):
    times = refusing(vendor, lambda _: error(429, retry_after="2") if len(times) == 1 else None)
    site.plant_alone(plants=1)
    assert times[1] - times[0] >= 2
    assert site.traffic()["spent_today"]["requests"] == len(times) == 2


@pytest.mark.parametrize("status", [500, 504])
def test_a_fork_that_may_have_arrived_is_never_resent_but_a_probe_is(site, vendor, status):
    refusing(vendor, lambda _: error(status) if len(vendor.ours) <= 2 else None)
    site.start()
    site.serve()
    site.chat()
    eventually(lambda: site.traffic()["skipped"] == {"plant_failed": 1})
    assert len(vendor.ours) == 1
    assert [look["invalid"] for look in site.probe()["last_round"]] == [0, 0]
    assert vendor.ours[1].body == vendor.ours[2].body


def test_a_spent_quota_stops_all_requests_on_that_account(site, vendor):
    refusing(vendor, lambda _: error(429, "insufficient_quota"))
    site.start()
    site.serve()
    site.chat()
    assert "quota" in eventually(lambda: site.campaign()["problems"])[0]
    site.chat()
    eventually(lambda: site.traffic()["skipped"].get("rate_limited"))
    assert len(vendor.ours) == 1


def test_near_a_rate_limit_the_employees_go_first(site, vendor, listener):
    vendor.headers = {
        "x-ratelimit-limit-tokens": "1000",
        "x-ratelimit-remaining-tokens": "40",
        "x-ratelimit-reset-tokens": "3s",
    }
    times = refusing(vendor, lambda _: None)
    site.start()
    site.serve()
    asked_at = time.monotonic()
    site.chat(listener=listener)
    site.await_planted(1)
    assert times[0] - asked_at >= 3


def test_a_refused_parameter_is_swapped_once_and_remembered(site, vendor):
    message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    refusing(vendor, lambda record: error(400, message) if "max_tokens" in record.json else None)
    site.plant_alone(plants=3)
    assert ["max_completion_tokens" in one.json for one in vendor.ours] == [False, True, True, True]


def test_a_model_that_spends_its_cap_on_thinking_gets_a_larger_one(site, vendor):
    site.plant_alone(plants=1)
    spent = {"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}
    refusing(vendor, lambda got: web.json_response(spent) if got.json["max_tokens"] < 999 else None)
    vendor.recalls = "training"
    assert site.probe()["verdict"] == "detected"
    assert [one.json["max_tokens"] for one in vendor.ours[1:4]] == [256, 4096, 4096]


def test_a_command_supplies_a_token_and_is_run_again_when_it_expires(site, vendor, tmp_path):
    code = "import time; print(f'token-{time.time_ns()}')"
    site.configure(acme={"token_command": [sys.executable, "-c", code], "api_key_env": None})
    refusing(vendor, lambda _: error(401) if len(vendor.ours) == 2 else None)
    site.plant_alone(plants=3)
    first, expired, renewed, last = (one.headers["authorization"] for one in vendor.ours)
    assert first == expired != renewed == last
    assert first.split()[1].encode() not in site.everything_written()
    with site.http("proxy", key=None) as http:
        site.stop()
        site.serve()
        http.post("/v1/chat/completions", json=question())
    eventually(lambda: site.traffic()["unfollowed"] == {"key_not_enrolled": 1})


def test_a_failing_token_command_sends_nothing_and_says_so(site, vendor):
    site.configure(acme={"probe_token_command": "false"})
    site.start()
    assert "token command failed" in site.probe()["problems"][0]
    assert not vendor.received
