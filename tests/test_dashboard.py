"""The admin port, and its page in Chromium."""

import os
from pathlib import Path

import httpx2 as httpx
from playwright.sync_api import sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from support import program
from support.audits import HOSTILE, fill

SIZES = {"wide": (1280, 800), "narrow": (360, 740)}


def look(site, name, **options):
    """Return the page's text, once it has been seen to fit each size and to load nothing."""
    quiet = "background-networking", "component-update", "sync", "gpu", "quic"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=[f"--disable-{one}" for one in quiet]
        )
        page, fetched, complaints = browser.new_page(**options), set(), []
        page.on("request", lambda request: fetched.add(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        for size, (width, height) in SIZES.items():
            page.set_viewport_size({"width": width, "height": height})
            page.goto(f"http://{site.admin}/")
            if folder := os.environ.get("DYE4AI_TEST_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}-{size}.png"), full_page=True)
            for summary in page.locator("summary").all():
                summary.click()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (fetched, complaints) == ({f"http://{site.admin}/"}, [])
        assert page.title() == "Dye4AI"
        assert page.locator("script, img, iframe").count() == 0
        return page.inner_text("body"), page.locator("circle").count()


def test_an_empty_dashboard_says_what_to_do_next(site):
    site.config["vendors"].clear()
    site.configure()
    site.serve("--no-proxy")
    assert "dye4ai vendor add" in look(site, "empty")[0]
    site.run("vendor", "add", "ollama")
    site.run("reload")
    assert "dye4ai campaign start ollama" in site.get("/").text


def test_a_full_dashboard_and_its_metrics_show_each_verdict_and_no_secret(site, monkeypatch):
    campaign = fill(site, monkeypatch, hostile=True)
    site.run("pause")
    site.serve("--no-proxy")
    text, marks = look(site, "full")
    for shown in ("Detected", "Not detected", "96 of 96", "too long", "Paused.", "of 500,000"):
        assert shown in text
    assert HOSTILE in text
    assert marks > 20
    metrics = site.get("/metrics").text
    for page in (site.get("/").text, metrics):
        assert " ".join(campaign.dye.secret[:2]) not in page
        assert campaign.plan.recipe.marks[0] not in page
        assert "safe" not in page.lower().replace("unsafe", "")

    samples = [one for family in text_string_to_metric_families(metrics) for one in family.samples]

    def value(name, **labels):
        named = (one for one in samples if one.name == f"dye4ai_{name}")
        (found,) = (one.value for one in named if labels.items() <= one.labels.items())
        return found

    standing = site.status()["campaigns"][0]
    assert value("campaign_verdict", campaign=campaign.id, verdict="detected") == 1
    assert value("campaign_verdict", campaign=campaign.id, verdict="not_detected") == 0
    assert value("campaign_p_value", campaign=campaign.id) == standing["p_value"]
    assert value("requests_total", vendor="acme") == site.traffic()["requests_seen"] > 0
    assert (value("paused"), value("ledger_up")) == (1, 1)


def test_a_strange_host_is_refused_and_off_loopback_a_login_is_needed(site):
    def statuses(**options):
        return [site.get(path, **options).status_code for path in ("/", "/metrics", "/healthz")]

    site.configure(proxy={"admin_listen": f"0.0.0.0:{site.admin.port}", "allow": "10.0.0.0/8"})
    site.serve("--no-proxy")
    assert statuses() == [403, 403, 200]
    site.configure(proxy={"admin_login_env": "ADMIN", "admin_hosts": "Audit.corp.test"})
    site.attempt("key", "set", "ADMIN", "--file", input="ops:s3cret\n")
    site.run("reload")
    assert statuses() == statuses(auth=("ops", "guess")) == [401, 401, 200]
    for host, status in (
        ("audit.corp.test:8789", 200),
        ("localhost", 200),
        ("[::1]:8789", 200),
        ("rebound.test", 421),
        ("127.0.0.1.rebound.test:8789", 421),
        ("localhost:x", 421),
    ):
        assert statuses(auth=("ops", "s3cret"), headers={"host": host}) == [status, status, 200]
    assert httpx.post(f"http://{site.admin}/reload", auth=("ops", "s3cret")).status_code == 403
