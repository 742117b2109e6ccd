"""Known vendors, so that nobody has to type a URL."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from string import Formatter

from dye4ai_proxy.config import DialectName, Origin


@dataclass(frozen=True)
class Preset:
    url: str
    dialect: DialectName
    key_variable: str | None
    path: str | None = None
    key_header: str | None = None

    @property
    def blanks(self) -> list[str]:
        """What the user must supply, such as a region."""
        fields = Formatter().parse(self.url + (self.path or ""))
        return [name for _, name, _, _ in fields if name and name != "model"]


_CHAT: DialectName = "openai-chat"
_VERTEX_PATH = (
    "/v1/projects/{project}/locations/global/publishers/google/models/{model}:generateContent"
)

PRESETS = {
    "openai": Preset("https://api.openai.com", _CHAT, "OPENAI_API_KEY"),
    "anthropic": Preset("https://api.anthropic.com", "anthropic-messages", "ANTHROPIC_API_KEY"),
    "gemini": Preset("https://generativelanguage.googleapis.com", "gemini", "GEMINI_API_KEY"),
    "vertex": Preset("https://aiplatform.googleapis.com", "gemini", "GOOGLE_API_KEY", _VERTEX_PATH),
    "azure": Preset(
        "https://{resource}.openai.azure.com",
        _CHAT,
        "AZURE_OPENAI_API_KEY",
        "/openai/v1/chat/completions",
        "api-key",
    ),
    "bedrock": Preset(
        "https://bedrock-runtime.{region}.amazonaws.com",
        "bedrock-converse",
        "AWS_BEARER_TOKEN_BEDROCK",
    ),
    "openrouter": Preset(
        "https://openrouter.ai", _CHAT, "OPENROUTER_API_KEY", "/api/v1/chat/completions"
    ),
    "groq": Preset("https://api.groq.com", _CHAT, "GROQ_API_KEY", "/openai/v1/chat/completions"),
    "deepseek": Preset("https://api.deepseek.com", _CHAT, "DEEPSEEK_API_KEY", "/chat/completions"),
    "mistral": Preset("https://api.mistral.ai", _CHAT, "MISTRAL_API_KEY"),
    "ollama": Preset("http://127.0.0.1:11434", "ollama-native", None),
    "sim": Preset("http://127.0.0.1:8790", _CHAT, "SIM_KEY"),
    "ollama-cloud": Preset("https://ollama.com", "ollama-native", "OLLAMA_API_KEY"),
}

# Listed one by one: a constraint on their common parent would cover all of amazonaws.com.
_BEDROCK_REGIONS = """
    us-east-1 us-east-2 us-west-1 us-west-2 ca-central-1 sa-east-1 eu-central-1 eu-central-2
    eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3 ap-northeast-1 ap-northeast-2
    ap-northeast-3 ap-south-1 ap-south-2 ap-southeast-1 ap-southeast-2
"""


def preset_hosts() -> set[str]:
    """Return the hosts and parent domains that a new CA covers, so that a preset needs no other."""
    regions = _BEDROCK_REGIONS.split()
    urls = (
        p.url.format(resource="*", region=region) for p in PRESETS.values() for region in regions
    )
    return {Origin.parse(url.replace("*.", "")).host for url in urls}


def preset_at(origin: Origin) -> Preset | None:
    """Return the preset whose path and key header a hand-written entry for `origin` inherits."""
    for preset in PRESETS.values():
        if fnmatchcase(str(origin), preset.url.format(resource="*", region="*")):
            return None if "project" in preset.blanks else preset
    return None
