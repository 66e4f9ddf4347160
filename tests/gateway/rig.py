"""A running gateway, a provider that sends exactly the bytes it is told to, and a plain client."""

import http.client
import json
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from perwin.gateway.limits import Limits
from perwin.gateway.routing import DEFAULT_URLS, Policy, Upstream
from perwin.gateway.server import Gateway
from perwin.pricing.book import PriceBook

HOST = "provider.test"
KEY = "sk-real/canary+0123456789abcdef"
MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
GEMINI = "/v1beta/models/gemini-3.1-pro-preview:generateContent"
SSE = "text/event-stream"


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


START = event(
    "message_start", message={"model": "claude-sonnet-5", "usage": {"input_tokens": 30, "output_tokens": 1}}
)
END = event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 7}) + event(
    "message_stop"
)


def message(model="claude-sonnet-5", text="Hello", **more):
    return {"model": model, "max_tokens": 1000, "messages": [{"role": "user", "content": text}], **more}


def answer(text="Hi", model="claude-sonnet-5", **usage):
    return json.dumps(
        {
            "type": "message",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 30, "output_tokens": 7, **usage},
        }
    ).encode()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


class Peer(BaseHTTPRequestHandler):
    """The provider's end of one request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, self.body))
        with suppress(ConnectionError):
            self.server.behave(self)

    do_GET = do_CONNECT = do_POST

    def log_message(self, *_):
        pass

    def begin(self, status=200, content_type=SSE, headers=()):
        self.send_response(status)
        for name, value in [("content-type", content_type), ("transfer-encoding", "chunked"), *headers]:
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, data):
        """An empty one ends the response."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, body, status=200, content_type="application/json", headers=()):
        self.send_response(status)
        for name, value in [("content-type", content_type), ("content-length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()


@dataclass
class Seen:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class RawProvider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, behave=lambda peer: peer.reply(answer()), tls=None):
        super().__init__(("127.0.0.1", 0), Peer)
        self.behave, self.seen = behave, []
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def handle_error(self, *_):
        pass

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def policy(url, key=KEY, passthrough=False, rewrite=None, cache="shared", **more):
    upstream = Upstream(url, None if passthrough else key)
    return Policy(passthrough, rewrite or {}, dict.fromkeys(DEFAULT_URLS, upstream), cache, **more)


@contextmanager
def running(budget=100.0, prices=None, record=None, spent=0.0, standing=None, **limits):
    """What it records is in `.entries`."""
    entries = []
    book = PriceBook(prices or {}, datetime(2027, 1, 2, tzinfo=UTC))
    gateway = Gateway(book, budget, record or entries.append, spent, Limits(**limits))
    with gateway.serving(standing=standing):
        gateway.entries = entries
        yield gateway


def send(url, body=None, headers=None, method="POST"):
    """The open connection, with the request sent."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    target = parts.path + (f"?{parts.query}" if parts.query else "")
    connection.request(method, target, data, {"content-type": "application/json", **(headers or {})})
    return connection


def receive(connection):
    """The response, with its `.body`, and `.whole` unless it was cut."""
    response = connection.getresponse()
    try:
        response.body, response.whole = response.read(), True
    except http.client.IncompleteRead as cut:
        response.body, response.whole = cut.partial, False
    connection.close()
    return response


def begin(lease, body=None, path=MESSAGES, headers=None, method="POST"):
    key = {"x-api-key": lease.key} if lease.key else {}
    body = message() if body is None and method == "POST" else body
    return send(lease.base_url + path, body, key | (headers or {}), method)


def call(*args, **kwargs):
    return receive(begin(*args, **kwargs))
