"""The gateway benchmark's traffic: a coding agent's request, and a long stream, on each wire."""

import json
import random

EVENTS = 500
WORD = "lantern"
MODELS = {
    "anthropic": "claude-sonnet-5",
    "openai-chat": "gpt-5.5",
    "openai-responses": "gpt-6.2-sol",
    "gemini": "gemini-3.1-pro-preview",
}
PATHS = {
    "anthropic": "/v1/messages",
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "gemini": f"/v1beta/models/{MODELS['gemini']}:streamGenerateContent?alt=sse",
}
LAST_TURN = "turn-00000000"
"""Stands in a request's last message, to be replaced so that no two requests are the same."""

OPENING = "open-00000000"
"""Leads its tools, system prompt and conversation. Replaced, it makes a request that shares no start."""

_WORDS = [
    "def",
    "return",
    "self",
    "the",
    "test",
    "value",
    "if",
    "for",
    "{}",
    '"name"',
    "(x)",
    "\n",
    "\n    ",
    "\n\n",
]


def request(wire, size):
    """A fifth is tools, a tenth the system prompt, and the rest turns of 2 KB."""
    draw = random.Random(0)

    def text(length):
        words = draw.choices(_WORDS, k=length // 6)
        return " ".join(
            word if index % 9 else f"x{draw.getrandbits(40):x}" for index, word in enumerate(words)
        )

    schema = {"type": "object", "properties": {"command": {"type": "string"}}}
    tools = [{"name": f"tool{n}", "description": text(3300)} for n in range(12)]
    tools[0]["description"] = OPENING + tools[0]["description"]
    system = OPENING + text(20_000)
    turns = [("assistant" if n % 2 else "user", text(2000)) for n in range(-((59_000 - size) // 3880) * 2)]
    turns[0] = ("user", OPENING + turns[0][1])
    turns.append(("user", LAST_TURN))
    shared = {"model": MODELS[wire], "stream": True}
    if wire == "anthropic":
        body = shared | {
            "max_tokens": 64_000,
            "messages": [{"role": r, "content": [{"type": "text", "text": t}]} for r, t in turns],
            "system": [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
            "tools": [tool | {"input_schema": schema} for tool in tools],
        }
    elif wire == "openai-chat":
        body = shared | {
            "messages": [{"role": r, "content": t} for r, t in [("system", system), *turns]],
            "tools": [{"type": "function", "function": tool | {"parameters": schema}} for tool in tools],
        }
    elif wire == "openai-responses":
        body = shared | {
            "instructions": system,
            "input": [{"type": "message", "role": r, "content": t} for r, t in turns],
            "tools": [tool | {"type": "function", "parameters": schema} for tool in tools],
        }
    else:
        body = {
            "contents": [{"role": r.replace("assistant", "model"), "parts": [{"text": t}]} for r, t in turns],
            "systemInstruction": {"parts": [{"text": system}]},
            "tools": [{"functionDeclarations": [tool | {"parameters": schema} for tool in tools]}],
        }
    return json.dumps(body, separators=(",", ":")).encode()


def stream(wire, prompt_tokens):
    """The events of an answer that says WORD in each of EVENTS deltas."""
    make = {"anthropic": _messages, "openai-chat": _chat, "openai-responses": _responses, "gemini": _gemini}
    events = [
        (f"event: {event['type']}\n" if "type" in event else "")
        + f"data: {json.dumps(event, separators=(',', ':'))}\n\n"
        for event in make[wire](MODELS[wire], prompt_tokens)
    ]
    return [event.encode() for event in events] + [b"data: [DONE]\n\n"] * (wire == "openai-chat")


def _messages(model, prompt_tokens):
    usage = {"input_tokens": prompt_tokens, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for number in range(EVENTS):
        yield {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": f" {WORD}{number}"},
        }
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": EVENTS}}
    yield {"type": "message_stop"}


def _chat(model, prompt_tokens):
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": model}
    chunk |= {"service_tier": "default", "usage": None}
    for number in range(EVENTS):
        yield chunk | {
            "choices": [{"index": 0, "delta": {"content": f" {WORD}{number}"}, "finish_reason": None}]
        }
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
    usage = {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": EVENTS,
        "total_tokens": prompt_tokens + EVENTS,
    }
    yield chunk | {"choices": [], "usage": usage}


def _responses(model, prompt_tokens):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "output": []}
    yield {"type": "response.created", "response": response | {"status": "in_progress", "usage": None}}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    for number in range(EVENTS):
        yield {
            "type": "response.output_text.delta",
            "sequence_number": number,
            **place,
            "delta": f" {WORD}{number}",
        }
    usage = {"input_tokens": prompt_tokens, "output_tokens": EVENTS, "total_tokens": prompt_tokens + EVENTS}
    yield {"type": "response.completed", "response": response | {"status": "completed", "usage": usage}}


def _gemini(model, prompt_tokens):
    for count in range(1, EVENTS + 1):
        candidate = {"content": {"role": "model", "parts": [{"text": f" {WORD}{count}"}]}, "index": 0}
        usage = {"promptTokenCount": prompt_tokens, "candidatesTokenCount": count}
        yield {
            "candidates": [candidate | ({"finishReason": "STOP"} if count == EVENTS else {})],
            "usageMetadata": usage | {"totalTokenCount": prompt_tokens + count},
            "modelVersion": model,
        }
