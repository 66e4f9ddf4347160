"""Where an arm's calls go, and as which model."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from urllib.parse import urlsplit

from perwin.records.calls import CacheMode, Provider
from perwin.records.errors import InputError

DEFAULT_URLS: dict[Provider, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
KEY_VARIABLES: dict[Provider, str] = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Upstream:
    url: str
    key: str | None = field(repr=False)
    llama_cpp: bool = False
    """Known to be llama.cpp, on the OpenAI wires. Found out only when its cache is to be disabled."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if "@" in self.url.partition("//")[2].partition("/")[0]:
            raise InputError("An upstream's URL holds a login. Remove it, and give the key by `keysFrom`.")
        if "?" in self.url or "#" in self.url:
            raise InputError("An upstream's URL holds `?` or `#`. Give only its scheme, host, port and path.")
        if not usable or not re.fullmatch("[!-~]+", self.url):
            raise InputError(f"The upstream {self.url!r} is not a URL. Write it like http://127.0.0.1:11434.")
        if self.key and not (self.key.isascii() and self.key.isprintable() and self.key == self.key.strip()):
            raise InputError(
                f"The key for {self.host} holds a line break, an outer space or a character that is not "
                "ASCII. Set its variable to the key alone."
            )

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @cached_property
    def local(self) -> bool:
        return is_loopback(self.host)

    @cached_property
    def official(self) -> bool:
        """Whether this is a provider's own API, which answers nothing without a key."""
        return f"https://{self.host}" in DEFAULT_URLS.values()


@dataclass(frozen=True)
class Policy:
    """How one arm's calls are treated."""

    passthrough: bool
    rewrite: Mapping[str, str]
    upstreams: Mapping[Provider, Upstream]
    cache: CacheMode
    refusal_status: int = 403
    """The HTTP status that makes the arm's agent give up at once."""

    def resolve(self, model: str) -> str:
        """Exact keys first, then wildcards in order."""
        if model in self.rewrite:
            return self.rewrite[model]
        return next((to for pattern, to in self.rewrite.items() if fnmatchcase(model, pattern)), model)
