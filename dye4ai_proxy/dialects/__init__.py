"""Wire formats, one file each. They do no I/O, so the tap and the prober share them."""

from dye4ai_proxy.dialects.anthropic_messages import AnthropicMessages
from dye4ai_proxy.dialects.base import Dialect
from dye4ai_proxy.dialects.bedrock_converse import BedrockConverse
from dye4ai_proxy.dialects.gemini import Gemini
from dye4ai_proxy.dialects.ollama_native import OllamaNative
from dye4ai_proxy.dialects.openai_chat import OpenAIChat
from dye4ai_proxy.dialects.openai_responses import OpenAIResponses

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        OpenAIChat(),
        OpenAIResponses(),
        AnthropicMessages(),
        Gemini(),
        BedrockConverse(),
        OllamaNative(),
    )
}


def recognise(path: str) -> Dialect | None:
    """Return the dialect of a POST to `path`, if that is a conversation."""
    return next((dialect for dialect in DIALECTS.values() if dialect.endpoint.search(path)), None)
