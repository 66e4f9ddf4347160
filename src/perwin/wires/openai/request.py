"""Editing and bounding Chat Completions and Responses requests."""

import hashlib
import re
from typing import Any, Literal

from stringzilla import contains

from perwin.records.calls import Bounds
from perwin.wires.anthropic.request import cache_write
from perwin.wires.base import Meter
from perwin.wires.meter import ResponseMeter
from perwin.wires.openai.usage import ChatTally, ResponsesTally
from perwin.wires.request import SplicedRequest, no_off_switch, whole_number
from perwin.wires.splice import Members, edit_first, elements, lead, members, openings, plain, rejoined
from perwin.wires.values import at, label

_GPT = re.compile(r"(?:^|/)gpt-(\d+)(?:\.(\d+))?(?!\d)")
_CACHE_OPTIONS_FROM = (5, 6)
_INSTRUCTIONS_LAST_FROM = (6, 2)
_INSTRUCTING = ("system", "developer")
_CONTENT = ("tools", "messages", "input", "content", "output")


def _generation(model: str | None) -> tuple[int, int]:
    found = _GPT.search(model or "")
    return (int(found[1]), int(found[2] or 0)) if found and found[1] != "35" else (0, 0)


def can_disable_cache(model: str) -> bool:
    """Whether requests for `model` have a way to switch the provider's cache off."""
    return "claude" in model or _generation(model) >= _CACHE_OPTIONS_FROM


class _OpenAIRequest(SplicedRequest):
    """What the two wires share."""

    def disable_cache(self) -> None:
        if not can_disable_cache(self.model or ""):
            raise no_off_switch(self.model)
        self.remove_everywhere("cache_control", _CONTENT)
        self.remove_everywhere("prompt_cache_breakpoint", _CONTENT)
        if _generation(self.model) >= _CACHE_OPTIONS_FROM:
            self.put(
                "prompt_cache_options",
                members(self.fields.get("prompt_cache_options")) | {"mode": "explicit"},
            )

    def _key_cache(self, mark: str) -> None:
        """Other servers may refuse the key, so it is added only where it is known to be read."""
        own = self.get("prompt_cache_key")
        if own or _generation(self.model) >= _CACHE_OPTIONS_FROM:
            self.put("prompt_cache_key", hashlib.sha256(ascii((mark, own)).encode()).hexdigest()[:32])

    def _cache_write(self) -> Literal["none", "short", "long"]:
        if _generation(self.model) < _CACHE_OPTIONS_FROM:
            return cache_write(self.body)
        return "long" if contains(self.body, b'"12h"') else "short"  # In the options, or on any breakpoint.

    def _bounds(
        self, max_output: int | None, min_output: int = 1, choices: int = 1, passes: int = 1
    ) -> Bounds:
        tier = label(self.get("service_tier"))
        fallbacks = (label(plain(model)) for model in elements(self.fields.get("models")))  # OpenRouter's
        return Bounds(
            prompt_tokens=self.prompt_tokens(),
            max_output=max_output,
            min_output=min_output,
            choices=choices,
            passes=passes,
            other_models=tuple(model for model in fallbacks if model and model != self.model),
            cache_write=self._cache_write(),
            service_tier=None if tier == "auto" else tier,
        )


class ChatRequest(_OpenAIRequest):
    conversation = "messages"
    media_marks = (b'_url"', b'"file"', b'"input_audio"')

    def __init__(self, path: str, body: bytes) -> None:
        super().__init__(path, body)
        reasoning = self.get("reasoning")
        self.effort = label(
            self.get("reasoning_effort") or at(reasoning, "effort") or at(reasoning, "max_tokens")
        )
        limits = {key: self.get(key) for key in ("max_tokens", "max_completion_tokens")}
        self._limits = {key: whole_number(limit, key) for key, limit in limits.items() if limit is not None}
        self._choices = whole_number(self.get("n"), "n") or 1
        self._added_usage = bool(self.get("stream")) and not at(self.get("stream_options"), "include_usage")
        if self._added_usage:
            self.put("stream_options", members(self.fields.get("stream_options")) | {"include_usage": True})

    def bounds(self) -> Bounds:
        limits = [limit for limit in self._limits.values() if limit]
        bounded = limits and len(limits) == len(self._limits)
        return self._bounds(max(limits) if bounded else None, choices=self._choices)

    def stored_tokens(self) -> int | None:
        return 0

    def limit_output(self, tokens: int) -> None:
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        is_openai = _generation(self.model)[0] or re.match(r"o\d", self.model or "")
        limits = self._limits or {"max_completion_tokens" if is_openai else "max_tokens": None}
        self._limits = {key: min(limit or tokens, tokens) for key, limit in limits.items()}
        for key, limit in self._limits.items():
            self.put(key, limit)

    def isolate(self, mark: str) -> None:
        def lead_description(tool: Members) -> bool:
            kind = "function" if "function" in tool else "custom"
            tool[kind] = members(tool.get(kind))
            return bool(tool[kind]) and lead(tool[kind], "description", mark)

        self._key_cache(mark)
        self.put("tools", edit_first(self.fields.get("tools"), lead_description))
        messages, rest = next(openings(self.fields.get("messages")))
        if messages:
            first = members(messages[0])
            if plain(first.get("role")) in _INSTRUCTING and _lead_content(first, mark, "text"):
                self.put("messages", rejoined([first, *messages[1:]], rest))
            else:
                self.put("messages", rejoined([{"role": "system", "content": mark}, *messages], rest))

    def meter(self, status: int, content_type: str) -> Meter:
        withholds = self._added_usage and status < 300 and "json" not in content_type
        return ResponseMeter(ChatTally(), status, withholds)


class ResponsesRequest(_OpenAIRequest):
    conversation = "input"
    media_marks = (
        b'"input_image"',
        b'"input_file"',
        b'"input_audio"',
        b'"item_reference"',
        b'{"id"',
        b'"computer_screenshot"',
    )
    deferring = (b'"tool_search_output"',)

    def __init__(self, path: str, body: bytes) -> None:
        super().__init__(path, body)
        self.effort = label(at(self.get("reasoning"), "effort"))
        self.continues = label(self.get("previous_response_id"))
        self._compacts = path.endswith("/compact")
        self._limit = whole_number(self.get("max_output_tokens"), "max_output_tokens") or None

    def bounds(self) -> Bounds:
        if self._compacts:
            return self._bounds(None, min_output=0)
        return self._bounds(self._limit, min_output=16, passes=2 if self.get("context_management") else 1)

    def stored_tokens(self) -> int | None:
        return None if self.get("conversation") or self.get("prompt") else 0

    def limit_output(self, tokens: int) -> None:
        if not self._compacts:
            self._limit = min(self._limit or tokens, tokens)
            self.put("max_output_tokens", self._limit)

    def isolate(self, mark: str) -> None:
        def lead_description(tool: Members) -> bool:
            kind = plain(tool.get("type"))
            if kind == "namespace":
                tool["tools"] = edit_first(tool.get("tools"), lead_function)
                return tool["tools"] is not None
            return lead_function(tool)

        def lead_function(tool: Members) -> bool:
            described = plain(tool.get("type")) in ("function", "custom")
            return described and not plain(tool.get("defer_loading")) and lead(tool, "description", mark)

        self._key_cache(mark)
        self.put("tools", edit_first(self.fields.get("tools"), lead_description))
        instructed = bool(self.get("instructions")) and lead(self.fields, "instructions", mark)
        self.put("instructions", self.fields["instructions"] if instructed else None)
        if self.continues or self.fields.get("input") is None:
            return  # The stored conversation starts with the mark already.
        items, rest = next(
            (items, rest)
            for items, rest in openings(self.fields["input"])
            if not (rest and _adds_tools(items[-1]))
        )
        if not items and not isinstance(self.get("input"), str):
            return
        items = items or [{"role": "user", "content": self.fields["input"]}]
        place = 0
        while place < len(items) and _adds_tools(item := members(items[place])):
            if place == 0 and (tools := edit_first(item.get("tools"), lead_description)):
                items[0] = item | {"tools": tools}
            place += 1
        first = members(items[place]) if place < len(items) else {}
        if plain(first.get("role")) in _INSTRUCTING and _lead_content(first, mark, "input_text"):
            items[place] = first
        elif not instructed or _generation(self.model) >= _INSTRUCTIONS_LAST_FROM:
            items.insert(
                place,
                {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": mark}]},
            )
        elif place == 0:
            return
        self.put("input", rejoined(items, rest))

    def meter(self, status: int, content_type: str) -> Meter:
        return ResponseMeter(ResponsesTally(), status)


def _adds_tools(item: Any) -> bool:
    return bool(plain(members(item).get("type")) == "additional_tools")


def _lead_content(message: Members, mark: str, part_type: str) -> bool:
    if parts := elements(message.get("content")):
        message["content"] = [{"type": part_type, "text": mark}, *parts]
        return True
    return lead(message, "content", mark)
