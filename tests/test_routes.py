"""The routes beyond the two listeners, and other people's programs on either side of us."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import openai
import pytest
from aiohttp import web

from dye4ai_proxy.listening import free_addresses
from dye4ai_simulator.vendor.wire.base import event
from support import TOOLS, eventually, in_own_network, listens, program, running
from support.bundles import entries_of, unzipped
from support.schemas import check_request
from support.site import Site, question
from support.vendor import COMPANY_KEY, ORDINARY_ANSWER, MockVendor

CHAT = "/v1/chat/completions"
BIN = Path(sys.executable).parent


@contextmanager
def behind_parent(site, scheme="Basic"):
    """Chain the site to a proxy that inspects TLS, and so alone needs the vendor's root."""
    (address,), folder = free_addresses(1), site.home.parent / "parent"
    script = Path(__file__).parent / "support" / "parent_proxy.py"
    command = [BIN / "mitmdump", "-m", f"regular@{address}", "-s", script]
    command += ["--set", f"confdir={folder}"]
    if site.vendor.authority:
        command += ["--set", f"ssl_verify_upstream_trusted_ca={site.home}/vendor-root.pem"]
        site.configure(acme={"ca_file": None})
    with running(command, site.home.parent / "parent.log", env={"PARENT_SCHEME": scheme}):
        eventually(lambda: listens(address) and (folder / "mitmproxy-dhparam.pem").exists(), 60)
        site.env["PARENT_LOGIN"] = "gateway:p@ss:w/d"
        site.configure(
            proxy={
                "upstream": f"http://{address}",
                "upstream_login_env": "PARENT_LOGIN",
                "upstream_ca_file": str(folder / "mitmproxy-ca-cert.pem"),
            }
        )
        yield


@pytest.mark.parametrize("tls", [True, False])
def test_relays_plants_and_probes_all_log_in_to_the_parent_alone(tmp_path, request, tls):
    with MockVendor(tls).running() as vendor, behind_parent(site := Site(tmp_path, vendor)):
        request.addfinalizer(site.stop)
        site.start()
        site.serve()
        site.chat(listener="proxy")
        site.chat(listener="base_url")
        if not tls:
            # As Node does, tunnel even plain HTTP.
            tunnel = HTTPConnection(*site.proxy)
            tunnel.set_tunnel("localhost", vendor.port)
            tunnel.request("GET", "/v1/models")
            assert tunnel.getresponse().status == 200
        site.await_planted(2)
        vendor.recalls = "training"
        assert site.probe()["verdict"] == "detected"
    assert {one.headers["via"] for one in vendor.received} == {"parent"}
    assert not any("proxy-authorization" in one.headers for one in vendor.received)
    assert b"p@ss" not in site.everything_written()


def test_a_parent_that_wants_ntlm_is_explained(site, vendor):
    with behind_parent(site, "NTLM"):
        site.start("--mode", "standalone")
        site.serve()
        with site.http("proxy") as proxy, site.http("base_url") as base_url:
            assert "407" in proxy.post(CHAT, json=question()).text
            assert "upstream_login_env" in base_url.post(CHAT, json=question()).text
        assert "Only Basic" in eventually(lambda: site.campaign()["problems"])[0]
    assert "ERROR The upstream proxy wants a login" in site.log_file.read_text()
    assert not vendor.received


def test_proxy_variables_that_name_the_daemon_make_no_loop(site, vendor):
    site.env |= dict.fromkeys(("HTTPS_PROXY", "https_proxy"), f"http://{site.proxy}")
    site.env["NO_PROXY"] = "[::1],fe80::/10"
    site.start()
    site.serve()
    site.chat(listener="proxy")
    site.chat(listener="base_url")
    site.await_planted(2)
    site.stop()
    assert site.traffic()["requests_seen"] == 2


@in_own_network
def test_transparent_mode_behind_nftables(tmp_path, request):
    (hosts := tmp_path / "hosts").write_text("192.0.2.10 api.acme.test\n192.0.2.11 other.test\n")
    rules = (Path(__file__).parents[1] / "deploy" / "transparent-host.nft").read_text()
    subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)
    for address in ("192.0.2.10", "192.0.2.11"):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    subprocess.run(
        [program("nft"), "-f", "-"],
        input=rules.replace("dye4ai accept", "root accept"),
        text=True,
        check=True,
    )

    def as_employee(url, root):
        """No proxy setting of any kind, and a user that the rule does not exempt."""
        command = ["curl", "-sSf", "-d", json.dumps(question()), url + CHAT]
        command += ["-H", f"Authorization: Bearer {COMPANY_KEY}"]
        with tempfile.NamedTemporaryFile() as trusted:
            trusted.write(root)
            trusted.flush()
            Path(trusted.name).chmod(0o644)
            command += ["--cacert", trusted.name]
            reply = subprocess.check_output(command, user="nobody", env={"PATH": os.defpath})
        return json.loads(reply)["choices"][0]["message"]["content"]

    with (
        MockVendor(tls=True).running("api.acme.test", "192.0.2.10", 443) as vendor,
        MockVendor(tls=True).running("other.test", "192.0.2.11", 443) as other,
    ):
        site = Site(tmp_path, vendor)
        request.addfinalizer(site.stop)
        site.configure(proxy={"transparent_listen": "127.0.0.1:8786"})
        site.start()
        site.serve()
        assert as_employee(vendor.url, (site.home / "ca.pem").read_bytes()) == ORDINARY_ANSWER
        assert as_employee(other.url, other.authority.cert_pem.bytes()) == ORDINARY_ANSWER
        site.await_planted(1)
        vendor.recalls = "training"
        assert site.probe()["verdict"] == "detected"


@in_own_network
def test_off_loopback_only_allowed_clients_are_served(site, vendor):
    for address in ("192.0.2.1", "192.0.2.2", "192.0.2.3"):
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    site.proxy, site.base_url = (a._replace(host="192.0.2.1") for a in (site.proxy, site.base_url))
    listeners = {"listen": str(site.proxy), "base_url_listen": str(site.base_url)}
    site.configure(proxy={**listeners, "allow": "192.0.2.2"})
    site.serve()
    for listener in ("proxy", "base_url"):
        site.curl(listener, CHAT, question(), "--interface", "192.0.2.2")
        with pytest.raises(subprocess.CalledProcessError):
            site.curl(listener, CHAT, question(), "--interface", "192.0.2.3")
    assert len(vendor.received) == 2

    # The dashboard trusts this machine, so the proxy must not lend that trust to another.
    through_us = ["curl", "-sf", "--interface", "192.0.2.2", "-x", f"http://{site.proxy}"]
    for way in ([], ["--proxytunnel"]):
        fetched = subprocess.run(
            [*through_us, *way, f"http://{site.admin}/"], env={"PATH": os.defpath}
        )
        assert fetched.returncode
    assert site.get("/").status_code == 200


@in_own_network
def test_a_coding_agent_uses_a_tool_through_us_and_is_dyed(site, vendor, tmp_path):
    agent = program("claude", TOOLS / "node" / "node_modules" / ".bin")
    (notes := tmp_path / "notes.txt").write_text("The launch is on Tuesday.")

    async def call_a_tool(request, record):
        if (
            request.method != "POST"
            or not record.json.get("tools")
            or b"tool_result" in record.body
        ):
            return None
        call = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}}
        arguments = {
            "type": "input_json_delta",
            "partial_json": json.dumps({"file_path": str(notes)}),
        }
        usage = {"input_tokens": 9, "output_tokens": 9}
        message = {"id": "msg_1", "role": "assistant", "model": "m", "content": [], "usage": usage}
        events = [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": call},
            {"type": "content_block_delta", "index": 0, "delta": arguments},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
            {"type": "message_stop"},
        ]
        body = b"".join(event(one, named=True) for one in events)
        return web.Response(body=body, content_type="text/event-stream")

    vendor.override = call_a_tool
    site.configure(acme={"dialect": "anthropic-messages"}, dye={"idle_seconds": 4})
    site.start()
    site.serve()
    for listener in ("proxy", "base_url"):
        url, env = site.client_env(listener)
        env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": COMPANY_KEY}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        command = [agent, "-p", f"Read notes.txt, by {listener}.", "--allowedTools", "Read"]
        said = subprocess.check_output(
            command, env=env, cwd=tmp_path, input="", text=True, timeout=120
        )
        assert said.strip() == ORDINARY_ANSWER
    eventually(lambda: site.traffic()["conversations_seen"] >= 2)
    forks = [plant for plant in vendor.plants if b"launch is on Tuesday" in plant.body]
    assert len(forks) == 2, site.traffic()
    for fork in forks:
        check_request("anthropic-messages", fork.json)
        assert fork.json["tool_choice"] == {"type": "none"}


@in_own_network
def test_litellm_then_us_then_an_inspecting_parent(site, vendor, tmp_path):
    """LiteLLM's master key stands for a virtual one, as issuing those needs its database."""
    (address,), (url, env) = free_addresses(1), site.client_env("proxy")
    route = {"model": "openai/chat-1", "api_base": f"{url}/v1", "api_key": COMPANY_KEY}
    settings = {
        "model_list": [{"model_name": "house-model", "litellm_params": route}],
        "general_settings": {"master_key": "sk-virtual-employee-key"},
    }
    (file := tmp_path / "litellm.yaml").write_text(json.dumps(settings))
    command = [program("litellm", TOOLS / "litellm" / "bin"), "--config", file]
    command += ["--host", address.host, "--port", str(address.port)]
    env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    with behind_parent(site):
        site.start()
        site.serve()
        with running(command, tmp_path / "litellm.log", env=env):
            eventually(lambda: listens(address), 180)
            client = openai.OpenAI(
                base_url=f"http://{address}/v1", api_key="sk-virtual-employee-key"
            )
            reply = client.chat.completions.create(**question(model="house-model"))
            assert reply.choices[0].message.content == ORDINARY_ANSWER
            stream = client.chat.completions.create(**question(model="house-model"), stream=True)
            assert "".join(one.choices[0].delta.content or "" for one in stream) == ORDINARY_ANSWER
        site.await_planted(2)
        vendor.recalls = "training"
        assert site.probe()["verdict"] == "detected"
    assert {one.headers["via"] for one in vendor.received} == {"parent"}
    assert {plant.key for plant in vendor.plants} == {COMPANY_KEY}


@pytest.mark.model
def test_a_server_that_we_did_not_write_accepts_our_forks_and_probes(site, vendor, tmp_path):
    from huggingface_hub import snapshot_download

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    (address,) = free_addresses(1)
    vendor.url = f"http://{address}"
    site.configure(acme={"url": vendor.url}, budget={"requests_per_day": 4})
    command = [
        BIN / "transformers",
        "serve",
        model,
        "--host",
        address.host,
        "--port",
        str(address.port),
    ]
    with running(command, tmp_path / "server.log", env={**os.environ, "HF_HUB_OFFLINE": "1"}):
        eventually(lambda: listens(address), 180)
        site.start(model=model)
        site.serve()
        client = site.openai().with_options(timeout=180)
        fields = {"model": model, "temperature": 0, "max_tokens": 60}
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        reply = client.chat.completions.create(messages=messages, **fields)
        assert "Paris" in reply.choices[0].message.content
        messages = [{"role": "user", "content": "What is the capital of Italy?"}]
        # This server sends no [DONE], so only its counts show that a stream came to its end.
        fields |= {"stream": True, "stream_options": {"include_usage": True}}
        stream = client.chat.completions.create(messages=messages, **fields)
        assert "Rome" in "".join(
            one.choices[0].delta.content or "" for one in stream if one.choices
        )
        eventually(lambda: site.traffic()["conversations_seen"] == 2, 180)
        assert (site.traffic()["skipped"], site.campaign()["planted"]) == ({}, 2)
        site.probe()
    recorded = [entry["fact"] for entry in entries_of(unzipped(site.export()))]
    assert [bool(fact["text"]) for fact in recorded if fact["kind"] == "answered"] == [True] * 2
