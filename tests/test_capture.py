"""Our own captures, and the other files from which the simulator takes dialogues."""

import json
import time
from pathlib import Path

import pytest

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.errors import InputError
from dye4ai_simulator.dialogues import read_dialogues
from support import eventually
from support.site import question
from support.traffic import chat_entry, each_recording, har_text
from support.vendor import ORDINARY_ANSWER, PERSONAL_KEY, PRIVATE

PAIR = Turn("user", "Why\u2028né?"), Turn("assistant", "Because.")
MESSAGES = [{"role": role, "content": text} for role, text in PAIR]


def test_a_capture_is_opt_in_encrypted_and_obeys_the_exclusions(site, monkeypatch):
    site.configure(dye={"exclude_text": "payroll", "idle_seconds": 300})
    site.serve()
    site.chat()
    file = Path(json.loads(site.run("capture", "start", "--json"))["file"])
    assert "still recording" in site.attempt("capture", "start").stderr
    first = question()["messages"]
    later = [*first, {"role": "assistant", "content": "So."}, {"role": "user", "content": "And?"}]
    with site.http() as http:
        for messages in (first, later, [{"role": "user", "content": "The payroll."}]):
            http.post("/v1/chat/completions", json=question(messages=messages))
    site.chat(key=PERSONAL_KEY)
    assert str(file) in site.run("capture", "stop")
    site.chat()
    site.settle()
    assert PRIVATE.encode() not in site.everything_written()
    with pytest.raises(InputError, match="the home that made it"):
        read_dialogues(file)
    monkeypatch.setenv("DYE4AI_HOME", str(site.home))
    (dialogue,) = read_dialogues(file)
    assert [turn.text for turn in dialogue] == [*(m["content"] for m in later), ORDINARY_ANSWER]


def test_a_capture_expires_and_so_does_every_copy(site, tmp_path):
    site.serve()
    file = Path(json.loads(site.run("capture", "start", "--json", "--keep-days", 5e-5))["file"])
    site.chat()
    time.sleep(1)
    (copy := tmp_path / "copy").write_bytes(file.read_bytes())
    eventually(lambda: not file.exists())
    assert "its key is destroyed" in site.attempt("sim", "replay", copy).stderr
    assert not list((site.home / "capture-keys").iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"messages": [{"role": "system", "content": "Be brief."}, *MESSAGES]}),
        json.dumps({"messages": [*MESSAGES, MESSAGES[0]]}, indent=2).replace("\n", "\r\n"),
        "\n" + json.dumps(MESSAGES, ensure_ascii=False) + "\r\n\r\n",
        json.dumps([{"instruction": PAIR[0].text, "input": "", "output": PAIR[1].text}]),
        json.dumps([turn.text for turn in PAIR]),
        '{"conversations": [{"from": "human", "value": "Why\u2028né?"},'
        ' {"from": "gpt", "value": "Because."}]}',
        har_text([chat_entry(PAIR[0].text, PAIR[1].text), {"request": {}}]),
    ],
)
def test_each_usual_form_gives_the_same_dialogue(tmp_path, text, encoding):
    (file := tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_dialogues(file) == [PAIR]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no finished conversation"),
        (har_text([chat_entry("Hi?", "")]), "no finished conversation"),
        (json.dumps(MESSAGES) + '\n\n{"messages": [', "line 3 is not a dialogue"),
        ('["a", 1]', "line 1 is not a dialogue"),
        ("[" * 10**5, "line 1 is not a dialogue"),
    ],
    ids=range(5),
)
def test_a_file_with_nothing_usable_is_refused(tmp_path, text, message):
    (file := tmp_path / "file").write_text(text)
    with pytest.raises(InputError, match=message):
        read_dialogues(file)


@each_recording
def test_real_traffic_in_every_dialect_gives_dialogues(har):
    for dialogue in read_dialogues(har):
        assert [turn.role for turn in dialogue] == ["user", "assistant"] * (len(dialogue) // 2)
