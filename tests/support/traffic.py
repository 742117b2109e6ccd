"""Recorded exchanges with real vendors, from the folder that DYE4AI_TEST_TRAFFIC names."""

import json
import os
from pathlib import Path

import pytest

_FOLDER = os.environ.get("DYE4AI_TEST_TRAFFIC")

HAR_FILES = sorted(Path(_FOLDER).glob("*/*.har")) if _FOLDER else []

each_recording = pytest.mark.parametrize("har", HAR_FILES, ids=lambda path: path.stem)


def expected_of(har):
    return [json.loads(line) for line in har.with_name("expected.jsonl").read_bytes().splitlines()]


def har_entry(path, request, response, status=200):
    text = response if isinstance(response, str) else json.dumps(response)
    return {
        "request": {
            "method": "POST",
            "url": f"https://acme.test{path}",
            "postData": {"text": json.dumps(request)},
        },
        "response": {"status": status, "content": {"text": text}},
    }


def chat_entry(question, answer):
    request = {"model": "m", "messages": [{"role": "user", "content": question}]}
    choice = {"message": {"content": answer}, "finish_reason": "stop"}
    return har_entry("/v1/chat/completions", request, {"choices": [choice]})


def har_text(entries):
    return json.dumps({"log": {"entries": entries}}, ensure_ascii=False)
