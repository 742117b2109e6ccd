"""A quick, seeded pass over the fuzzer's targets, and each kind of input that it has found."""

import pytest

from dye4ai_proxy.capture.files import read_capture
from dye4ai_proxy.capture.inspection import inspect
from dye4ai_proxy.conversation import Skipped
from dye4ai_proxy.dialects import DIALECTS
from dye4ai_proxy.dialects.base import Thread
from support import fuzzing
from support.traffic import chat_entry, har_text


@pytest.mark.parametrize("name", ["exchange", "coding", "headers", "capture", "settings"])
def test_no_reshaped_input_raises(name):
    target = getattr(fuzzing, name)
    seeds = fuzzing.seeds()[target]
    for number in range(1500):
        target(fuzzing.reshaped(seeds[number % len(seeds)], number))


@pytest.mark.parametrize("message", [7, {"role": []}, {"role": "user", "content": [{"text": 1}]}])
def test_a_message_of_another_shape_is_malformed(message):
    thread = Thread(DIALECTS["openai-chat"], "m", "/", {}, {"messages": [message]})
    with pytest.raises(Skipped, match="malformed"):
        _ = thread.turns


@pytest.mark.parametrize("url", [None, 0, [], {}])
def test_a_har_entry_whose_url_is_no_text_spoils_no_other(tmp_path, url):
    bad, good = chat_entry("One?", "Two."), chat_entry("Three?", "Four.")
    bad["request"]["url"] = url
    (file := tmp_path / "capture.har").write_text(har_text([bad, good]))
    assert [one.dialect for one in inspect(read_capture(file))] == [None, "openai-chat"]
