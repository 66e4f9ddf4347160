"""Telling llama.cpp from other local servers, which ignore its switch for the cache without a word."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from perwin.gateway.routing import Upstream

_ANSWER_SECONDS = 5


def is_llama_cpp(upstream: Upstream) -> bool:
    """Asks only a server on loopback, and sends no key."""
    url = urlsplit(upstream.url)
    if not upstream.local or url.scheme != "http":
        return False
    try:
        with closing(HTTPConnection(url.netloc, timeout=_ANSWER_SECONDS)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().getheader("server") == "llama.cpp"
    except (OSError, HTTPException):
        return False
