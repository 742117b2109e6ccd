"""Each parser of ours as a function of bytes that must not raise, with inputs to start from."""

import gzip
import json
import random
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from dye4ai_proxy.capture.files import read_capture
from dye4ai_proxy.capture.inspection import inspect
from dye4ai_proxy.config import Config, DyeSettings, read_toml
from dye4ai_proxy.conversation import Exchange, Request, Response, Skipped, Turn
from dye4ai_proxy.dialects import DIALECTS
from dye4ai_proxy.dialects.codings import inflate, zstd
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.gateway.screen import screen
from dye4ai_proxy.home import FIRST_CONFIG
from dye4ai_proxy.vendor import signals
from dye4ai_proxy.vendor.credentials import has_other_credential, presented
from dye4ai_simulator.chat import Completion, Prompt, Step
from dye4ai_simulator.vendor.wire import wires
from support.traffic import HAR_FILES, chat_entry, har_text

APART = b"\n--\n"

_SAID = Completion("Two words.", 5, 2, steps=[Step("Two", -0.1, [("Two", -0.1)])], id="1")
_TURNS = [Turn("user", "One?"), Turn("assistant", "Two."), Turn("user", "Three?")]
_VALUE = re.compile(rb'(?<=[:=\[])(?= ?("(?:[^"\\]|\\.)*"|[\w.-]+|\[[^][]*]|\{[^{}]*}))')
_ODD_VALUES = rb"""
    null true 0 -1 1.5 1e999 NaN 99999999999999999999999 "" "x" "\ud800" "\u0000" [] [null] [[]]
    ["x"] [1] [{}] {} {"text":1} {"type":[]} [{"text":["x"]}]
""".split()
_CODINGS = ("gzip", "deflate", "br", "zstd", "gzip, zstd")


def exchange(data):
    """A dialect's number, a request, and its response."""
    dialect = list(DIALECTS.values())[sum(data[:1]) % len(DIALECTS)]
    sent, _, got = data[1:].partition(APART)
    request, response = Request(dialect.fresh(None, "m").target, {}, sent), Response(200, {}, got)
    answer = dialect.read(response)
    (answer.text or "").encode()
    dialect.requested_model(request)
    for step in (
        lambda: dialect.opening(request).text.encode(errors="replace"),
        lambda: dialect.answer_id(response),
        lambda: dialect.read_models(response),
        lambda: screen(dialect, [Exchange(request, response)], DyeSettings()).turns,
        lambda: dialect.fork([Exchange(request, response)]).request(_TURNS, 9),
    ):
        with suppress(Skipped):
            step()


def coding(data):
    with suppress(Skipped):
        inflate(Response(200, {"content-encoding": _CODINGS[sum(data[:1]) % 5]}, data[1:]))


def headers(data):
    target, *lines = data.decode("latin-1").split("\n")
    fields = dict(line.partition(": ")[::2] for line in lines)
    for wait in (signals.asked_wait(fields, target), signals.headroom_wait(fields)):
        assert wait is None or 0 <= wait <= signals.MAX_WAIT
    presented(request := Request(target, fields, b""), "api-key")
    has_other_credential(request)


def capture(data):
    with tempfile.NamedTemporaryFile() as file, suppress(Dye4AIError):
        Path(file.name).write_bytes(data)
        for finding in inspect(read_capture(Path(file.name))):
            json.dumps(vars(finding))


def settings(data):
    with tempfile.NamedTemporaryFile() as file, suppress(Dye4AIError):
        (path := Path(file.name)).write_bytes(data)
        for vendor in Config.parse(read_toml(path), path).vendors.values():
            str(vendor.url)


def reshaped(data, seed):
    """Put a value of another kind in the place of one in JSON or TOML."""
    chance = random.Random(seed)
    if not (places := list(_VALUE.finditer(data))):
        return data
    start, end = chance.choice(places).span(1)
    return data[:start] + chance.choice(_ODD_VALUES) + data[end:]


def seeds():
    exchanges, prompt = [], Prompt((), "m", top_logprobs=1)
    for number, (dialect, wire) in enumerate(zip(DIALECTS.values(), wires(), strict=False)):
        start = bytes([number]) + dialect.fresh(None, "m").request(_TURNS, 9).body + APART
        exchanges += [start + json.dumps(wire.plain(prompt, _SAID)).encode()]
        exchanges += [start + b"".join(wire.stream(prompt, _SAID))]
    for har in HAR_FILES:
        for (_, one), finding in zip(read_capture(har), inspect(read_capture(har)), strict=True):
            if finding.dialect and one.size < 8000:
                number = list(DIALECTS).index(finding.dialect)
                exchanges.append(bytes([number]) + one.request.body + APART + one.response.body)
    deployed = (Path(__file__).parents[2] / "deploy" / "config.toml").read_bytes()
    return {
        exchange: exchanges,
        coding: [
            b"\0" + gzip.compress(b"{}") * 2,
            b"\3" + zstd.compress(b"{}"),
            b"\2\x8b\0\x80{}\3",
        ],
        headers: [
            b'/v1?key=a"retryDelay": "3s"\nauthorization: AWS4-HMAC-SHA256 Credential=A/1/us/',
            b"/\nretry-after: Mon, 04 Jan 2027 00:00:00 GMT\nretry-after-ms: x",
            b"/\nx-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 6m0.5s",
            b"/\nretry-after: 2027-01-04T00:00:00Z",
        ],
        capture: [har_text([chat_entry("One?", "Two.")]).encode(), b"7:1:a;0:~}"],
        settings: [
            FIRST_CONFIG.replace("# ", "").partition("\n")[2].partition("Only listed")[0].encode(),
            deployed + b"token_command = 'a b'\n[dye]\nexclude_text = 'a{2}(b)'\n",
            b"[alerts]\nsyslog = 'udp://a:1'\n[evidence]\ntimestamp_url = 'http://a/b'\n",
        ],
    }
