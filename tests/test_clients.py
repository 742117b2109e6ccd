"""Each vendor's own SDK, through each listener, from a conversation to `detected`."""

import json
import subprocess
from functools import partial

import anthropic
import boto3
import ollama
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config as BotoConfig
from botocore.credentials import Credentials
from google import genai

from support import TOOLS, lacking, program
from support.schemas import check_request
from support.site import question
from support.vendor import COMPANY_KEY, ORDINARY_ANSWER, PERSONAL_KEY, PROBE_KEY

BEDROCK_MODEL = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.chat-v1:0"


def turns(first):
    said = first, ORDINARY_ANSWER, "Go on."
    return [
        {"role": r, "content": t} for r, t in zip(["user", "assistant", "user"], said, strict=True)
    ]


# Each holds a conversation of two turns, the second streamed, and returns both answers.


def openai_chat(site, listener, first):
    create = partial(site.openai(listener).chat.completions.create, model="chat-1")
    yield create(messages=turns(first)[:1]).choices[0].message.content
    stream = create(messages=turns(first), stream=True)
    yield "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def openai_responses(site, listener, first):
    responses = site.openai(listener).responses
    reply = responses.create(model="chat-1", input=first, safety_identifier="employee-4711")
    yield reply.output_text
    with responses.stream(model="chat-1", input="Go on.", previous_response_id=reply.id) as stream:
        yield stream.get_final_response().output_text


def anthropic_messages(site, listener, first):
    url, options = site.route(listener)
    http = anthropic.DefaultHttpxClient(**options)
    messages = anthropic.Anthropic(base_url=url, api_key=COMPANY_KEY, http_client=http).messages
    fields = {"model": "chat-1", "max_tokens": 99, "metadata": {"user_id": "employee-4711"}}
    yield messages.create(messages=turns(first)[:1], **fields).content[0].text
    with messages.stream(messages=turns(first), **fields) as stream:
        yield stream.get_final_text()


def gemini(site, listener, first):
    url, options = site.route(listener)
    client = genai.Client(
        api_key=COMPANY_KEY, http_options={"base_url": url, "client_args": options}
    )
    chat = client.chats.create(model="chat-1")
    yield chat.send_message(first).text
    yield "".join(chunk.text for chunk in chat.send_message_stream("Go on."))


def bedrock_converse(site, listener, first, key_id=None):
    url, options = site.route(listener)
    client = boto3.Session(key_id, key_id and "the-employees-secret").client(
        "bedrock-runtime",
        "eu-west-1",
        endpoint_url=url,
        verify=str(site.home / "ca.pem"),
        config=BotoConfig(proxies={"https": options["proxy"]} if "proxy" in options else {}),
    )
    messages = [turn | {"content": [{"text": turn["content"]}]} for turn in turns(first)]
    fields = {"modelId": BEDROCK_MODEL, "requestMetadata": {"who": "employee-4711"}}
    yield client.converse(messages=messages[:1], **fields)["output"]["message"]["content"][0][
        "text"
    ]
    events = client.converse_stream(messages=messages, **fields)["stream"]
    yield "".join(
        one["contentBlockDelta"]["delta"]["text"] for one in events if "contentBlockDelta" in one
    )


def ollama_native(site, listener, first):
    url, options = site.route(listener)
    client = ollama.Client(url, headers={"authorization": f"Bearer {COMPANY_KEY}"}, **options)
    yield client.generate("chat-1", first).response
    yield "".join(part.message.content for part in client.chat("chat-1", turns(first), stream=True))


@pytest.mark.parametrize(
    "converse",
    [openai_chat, openai_responses, anthropic_messages, gemini, bedrock_converse, ollama_native],
)
def test_each_dialect_goes_from_its_sdk_to_detected(site, vendor, converse, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", COMPANY_KEY)
    dialect = converse.__name__.replace("_", "-")
    site.configure(acme={"dialect": dialect}, dye={"idle_seconds": 1.5})
    site.start(model="*chat*")
    site.serve()
    # boto3 sends an API key over TLS alone.
    listeners = ["proxy"] if converse is bedrock_converse else ["base_url", "proxy"]
    for listener in listeners:
        assert list(converse(site, listener, f"Hello by {listener}.")) == [ORDINARY_ANSWER] * 2
    site.await_planted(len(listeners))
    histories = sorted([turn.text for turn in plant.turns[:-3]] for plant in vendor.plants)
    assert histories == [
        [f"Hello by {listener}.", ORDINARY_ANSWER, "Go on.", ORDINARY_ANSWER]
        for listener in listeners
    ]
    vendor.recalls = "training"
    assert site.probe()["verdict"] == "detected"
    assert {plant.key for plant in vendor.plants} == {COMPANY_KEY}
    for ours in (*vendor.plants, vendor.probes[0]):
        check_request(dialect, ours.json)
        assert b"employee-4711" not in ours.body
        assert b"previous_response_id" not in ours.body


def test_a_signed_request_is_dyed_only_under_the_enrolled_key_and_signed_afresh(site, vendor):
    site.env |= {"ACME_KEY": "AKIACOMPANY", "ACME_SECRET": "the-companys-secret"}
    signing = {"aws_secret_env": "ACME_SECRET", "aws_region": "us-east-1"}
    site.configure(acme={"dialect": "bedrock-converse", **signing}, dye={"idle_seconds": 1.5})
    site.start()
    site.serve()
    for key_id in ("AKIAPERSONAL", "AKIACOMPANY"):
        assert list(bedrock_converse(site, "proxy", key_id, key_id)) == [ORDINARY_ANSWER] * 2
    site.await_planted(1)
    site.settle()

    def verifies(got, secret):
        names = got.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0]
        headers = {name: got.headers[name] for name in names.split(";")}
        request = AWSRequest("POST", vendor.url + got.target, headers, got.body)
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(Credentials("any", secret), "bedrock", "eu-west-1")
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return got.headers["authorization"].endswith(signer.signature(text, request))

    (plant,) = vendor.ours
    assert plant.turns[0].text == "AKIACOMPANY"
    assert "%3A" in plant.target
    assert verifies(plant, "the-companys-secret")
    assert [verifies(got, "the-employees-secret") for got in vendor.received] == [True] * 4 + [
        False
    ]
    assert b"AKIA" not in site.everything_written()


def test_azure_is_forked_at_its_deployment_and_probed_on_another_host(site, vendor):
    path = "/openai/deployments/{model}/chat/completions?api-version=2024-10-21"
    other = {"probe_url": vendor.url.replace("localhost", "127.0.0.1"), "probe_model": "theirs"}
    site.configure(acme={"path": path, "key_header": "api-key", **other})
    site.start(model="ours")
    site.serve()
    with site.http(key=None) as http:
        body = {"messages": question()["messages"]}
        http.post(path.format(model="hr-bot"), json=body, headers={"api-key": COMPANY_KEY})
    site.await_planted(1)
    vendor.recalls = "training"
    assert site.probe()["verdict"] == "detected"
    assert {(o.headers["host"][:9], o.target, o.headers["api-key"]) for o in vendor.ours} == {
        ("localhost", path.format(model="hr-bot"), COMPANY_KEY),
        ("localhost", path.format(model="ours"), COMPANY_KEY),
        ("127.0.0.1", path.format(model="theirs"), PROBE_KEY),
    }


def test_a_key_in_the_url_is_recognised_and_moved_to_a_header(site, vendor):
    site.configure(acme={"dialect": "gemini"})
    site.start()
    site.serve()
    path = "/v1/projects/p/locations/l/publishers/google/models/chat-1"
    with site.http(key=None) as http:
        body = {"contents": [{"parts": [{"text": "Hello."}]}]}
        http.post(f"{path}:streamGenerateContent?alt=sse&key={COMPANY_KEY}", json=body)
    site.await_planted(1)
    assert vendor.plants[0].target == f"{path}:generateContent"
    assert vendor.plants[0].headers["x-goog-api-key"] == COMPANY_KEY
    assert COMPANY_KEY.encode() not in site.everything_written()


def test_each_account_and_key_of_a_shared_url_is_kept_apart(site, vendor):
    site.env |= {"SECOND": "sk-second-key", "LAB": "sk-lab-key"}
    site.config["vendors"]["lab"] = site.acme | {"api_key_env": "LAB"}
    site.configure(acme={"api_key_env": ["ACME_KEY", "SECOND"]})
    site.start()
    site.serve()
    for key in ("sk-lab-key", "sk-second-key", PERSONAL_KEY):
        site.chat(key=key, listener="base_url")
    site.await_planted(1)
    site.settle()
    assert [one.headers["authorization"] for one in vendor.ours] == ["Bearer sk-second-key"]
    acme, lab = site.status()["vendors"]
    site.env["MINE"] = PERSONAL_KEY
    assert acme["unenrolled_keys"] == {site.run("vendor", "fingerprint", "MINE").strip(): 1}
    assert lab["unfollowed"] == {"no_campaign": 1}
    assert "key_not_enrolled (if it is the company's" in site.run("status")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"exclude_text": ["(?i)ZANZIBAR"]}, "excluded_text"),
        ({"exclude_clients": ["127.0.0.0/8"]}, "excluded_client"),
        ({"forks": False}, "forks_forbidden"),
    ],
)
def test_settings_keep_conversations_out_of_forks(site, vendor, settings, reason):
    site.start()
    site.configure(dye=settings)
    site.serve()
    site.chat(listener="proxy")
    site.chat(listener="base_url")
    site.settle()
    site.stop()
    traffic = site.traffic()
    assert traffic["skipped"] | traffic["unfollowed"] == {reason: 2}
    assert not vendor.ours


NODE_PROGRAM = """
const OpenAI = require("openai");
(async () => {
  const messages = [{ role: "user", content: "Hello from Node." }];
  const stream = await new OpenAI().chat.completions.create({ model: "m", messages, stream: true });
  for await (const chunk of stream) process.stdout.write(chunk.choices[0].delta.content ?? "");
})();
"""


def test_the_node_sdk_and_curl_are_dyed(site, vendor):
    if not (modules := TOOLS / "node" / "node_modules").joinpath("openai").exists():
        lacking("OpenAI's Node SDK is not installed")
    site.start()
    site.serve()
    url, env = site.client_env("base_url")
    env |= {"NODE_PATH": modules, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": COMPANY_KEY}
    said = subprocess.check_output([program("node"), "-e", NODE_PROGRAM], env=env, text=True)
    assert said == ORDINARY_ANSWER
    for listener in ("proxy", "base_url"):
        reply = json.loads(site.curl(listener, "/v1/chat/completions", question()))
        assert reply["choices"][0]["message"]["content"] == ORDINARY_ANSWER
    site.await_planted(3)
