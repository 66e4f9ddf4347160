"""Requests in the shapes that real agents send, each with a prefix long enough to be cached."""

import copy
import json

from perwin.wires.routes import route

RULES = "Keep to the house style.\n\n" * 300
MARKER = {"cache_control": {"type": "ephemeral"}}
BILLING = {"type": "text", "text": "x-anthropic-billing-header: cc_version=2; cc_entrypoint=sdk-cli;"}
IDENTITY = {"type": "text", "text": "You are Claude Code, Anthropic's official CLI for Claude."}
FUNCTION = {"name": "bash", "description": RULES, "parameters": {"type": "object"}}
_USER = {"role": "user", "content": "Fix it."}
_DEVELOPER = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": RULES}]}
_GEMINI = "/v1beta/models/gemini-3.5-flash:generateContent"
_CONTENTS = [{"role": "user", "parts": [{"text": "Fix it."}]}]

SHAPES = {
    "claude-code": (
        "/v1/messages",
        {
            "model": "claude-sonnet-5",
            "max_tokens": 64000,
            "tools": [
                {"name": "later", "description": "d", "input_schema": {}, "defer_loading": True},
                {"name": "Bash", "description": RULES, "input_schema": {}} | MARKER,
            ],
            "system": [BILLING, IDENTITY | MARKER, {"type": "text", "text": RULES} | MARKER],
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Fix it."} | MARKER]}],
        },
    ),
    "messages-bare": (
        "/v1/messages",
        {
            "model": "claude-sonnet-5",
            "max_tokens": 100,
            "messages": [{"role": "user", "content": [{"type": "text", "text": RULES} | MARKER]}],
        },
    ),
    "chat": (
        "/v1/chat/completions",
        {
            "model": "gpt-5.6-terra",
            "tools": [{"type": "function", "function": FUNCTION}],
            "messages": [{"role": "system", "content": RULES}, _USER],
        },
    ),
    "chat-bare": (
        "/v1/chat/completions",
        {"model": "gpt-4o", "messages": [{"role": "user", "content": RULES}]},
    ),
    "codex": (
        "/v1/responses",
        {
            "model": "gpt-5.5",
            "instructions": RULES,
            "tools": [{"type": "function"} | FUNCTION],
            "prompt_cache_key": "thread",
            "input": [_DEVELOPER, _USER],
        },
    ),
    "codex-lite": (
        "/v1/responses",
        {
            "model": "gpt-6.3-astra",
            "input": [
                {
                    "type": "additional_tools",
                    "role": "developer",
                    "tools": [
                        {"type": "namespace", "name": "functions", "tools": [{"type": "function"} | FUNCTION]}
                    ],
                },
                _DEVELOPER,
                _USER,
            ],
        },
    ),
    "responses-bare": ("/v1/responses", {"model": "gpt-6.2-sol", "input": RULES}),
    "gemini": (
        _GEMINI,
        {
            "systemInstruction": {"parts": [{"text": RULES}]},
            "tools": [{"googleSearch": {}}, {"functionDeclarations": [FUNCTION]}],
            "contents": _CONTENTS,
        },
    ),
    "gemini-snake": (
        _GEMINI,
        {
            "system_instruction": {"parts": [{"text": RULES}]},
            "tools": [{"function_declarations": [FUNCTION]}],
            "generation_config": {"max_output_tokens": 500},
            "contents": _CONTENTS,
        },
    ),
}


def body_of(shape, **changes):
    return copy.deepcopy(SHAPES[shape][1]) | changes


def wire_of(shape):
    return route("POST", SHAPES[shape][0], {}).wire


def parsed(shape, **changes):
    return wire_of(shape).parse(
        SHAPES[shape][0], json.dumps(body_of(shape, **changes), separators=(",", ":")).encode()
    )


def sent(request):
    return json.loads(request.encode()[1])
