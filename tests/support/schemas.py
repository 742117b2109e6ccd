"""Checks a request body against the types or schema in its vendor's own SDK."""

import json
from functools import cache

import botocore.session
import jsonschema
from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming
from botocore.validate import validate_parameters
from google.genai import types as google
from ollama._types import ChatRequest
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import BaseModel, ConfigDict, TypeAdapter

_TYPED = {
    "openai-chat": CompletionCreateParamsNonStreaming,
    "openai-responses": ResponseCreateParamsNonStreaming,
    "anthropic-messages": MessageCreateParamsNonStreaming,
}


class _GeminiRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    contents: list[google.Content]
    systemInstruction: google.Content | None = None
    tools: list[google.Tool] = []
    toolConfig: google.ToolConfig | None = None
    safetySettings: list[google.SafetySetting] = []
    generationConfig: google.GenerationConfig


@cache
def _validator(dialect):
    wrapped = list[_TYPED[dialect]]
    schema = TypeAdapter(wrapped, config={"arbitrary_types_allowed": True}).json_schema()
    schema["$defs"][_TYPED[dialect].__name__]["additionalProperties"] = False
    return jsonschema.Draft202012Validator(schema)


@cache
def _converse():
    model = botocore.session.get_session().get_service_model("bedrock-runtime")
    return model.operation_model("Converse").input_shape


def check_request(dialect, body):
    if dialect in _TYPED:
        _validator(dialect).validate([body])
    elif dialect == "gemini":
        _GeminiRequest.model_validate_json(json.dumps(body))
    elif dialect == "bedrock-converse":
        validate_parameters({"modelId": "m", **body}, _converse())
        roles = [message["role"] for message in body["messages"]]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    else:
        ChatRequest.model_validate(body, extra="forbid")
