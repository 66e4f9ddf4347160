"""Editing and bounding a Messages request."""

import re
from typing import Any, Literal

from stringzilla import contains

from perwin.records.calls import Bounds
from perwin.wires.anthropic.usage import MessagesTally
from perwin.wires.base import Meter
from perwin.wires.meter import ResponseMeter
from perwin.wires.request import SplicedRequest, whole_number
from perwin.wires.splice import Members, edit_first, elements, lead, members, plain
from perwin.wires.values import at, label, objects

BILLING_HEADER = "x-anthropic-billing-header"

_IDENTITY = re.compile(r"You are (Claude Code|a Claude agent)\b.{0,200}")
_ONE_HOUR = re.compile(rb'"ttl"\s*:\s*"1h"')
_BUILT_IN_TOOL = re.compile(rb'_20\d{6}"')
_BUILT_IN_TOOL_TOKENS = 4096
_SMALLEST_THINKING_BUDGET = 1024
_LONGEST_PREAMBLE = 4096


def cache_write(body: bytes) -> Literal["none", "short", "long"]:
    """The dearest write that a body's `cache_control` markers ask for."""
    if not contains(body, b'"ephemeral"'):
        return "none"
    return "long" if contains(body, b'"1h"') and _ONE_HOUR.search(body) else "short"


class MessagesRequest(SplicedRequest):
    conversation = "messages"
    media_marks = (b'"source"',)
    deferring = (b'"tool_reference"', b'"tool_addition"')

    def __init__(self, path: str, body: bytes) -> None:
        super().__init__(path, body)
        self._limit = whole_number(self.get("max_tokens"), "max_tokens")
        self._budget = whole_number(at(self.get("thinking"), "budget_tokens"), "thinking.budget_tokens")
        self.effort = label(at(self.get("output_config"), "effort") or self._budget)
        tools = memoryview(self.fields.get("tools", b""))
        self._built_in = len(_BUILT_IN_TOOL.findall(tools)) if contains(tools, b"_20") else 0
        self._advisors = (
            objects(self.get("tools")) if self._built_in and contains(tools, b'"advisor_') else []
        )

    def bounds(self) -> Bounds:
        fallbacks = self.get("fallbacks")
        others = [label(fallback.get("model")) for fallback in objects(fallbacks)]
        for tool in self._advisors:
            if str(tool.get("type")).startswith("advisor_"):
                uses = whole_number(tool.get("max_uses"), "max_uses")
                others += [label(tool.get("model"))] * min(uses or 1, 100)
        limits = [
            whole_number(fallback.get("max_tokens"), "max_tokens") or 0 for fallback in objects(fallbacks)
        ]
        edits = objects(at(self.get("context_management"), "edits"))
        compacts = self.get("compaction") or any(
            str(edit.get("type")).startswith("compact") for edit in edits
        )
        # The provider's own choice of fallback can cost up to twice the model that declined.
        passes = 1 + bool(compacts) + 2 * isinstance(fallbacks, str)
        return Bounds(
            prompt_tokens=self.prompt_tokens(),
            max_output=None if self._limit is None else max([self._limit, *limits]),
            min_output=_SMALLEST_THINKING_BUDGET + 1 if self._budget else 1,
            passes=passes,
            other_models=tuple(filter(None, others)),
            cache_write=cache_write(self.body),
            speed=label(self.get("speed")),
            region=label(self.get("inference_geo")),
        )

    def image_tokens(self) -> int:
        return 8000

    def stored_tokens(self) -> int | None:
        thread = self.get("thread")
        if self.get("resumption") or (thread and at(thread, "type") != "create"):
            return None
        return self._built_in * _BUILT_IN_TOOL_TOKENS

    def limit_output(self, tokens: int) -> None:
        if self._limit is None or tokens < self._limit:
            self._limit = tokens
            self.put("max_tokens", tokens)
            if self._budget and self._budget >= tokens:
                self.put("thinking", members(self.fields["thinking"]) | {"budget_tokens": tokens - 1})
        if fallbacks := objects(self.get("fallbacks")):
            self.put("fallbacks", [_limited(fallback, tokens) for fallback in fallbacks])

    def isolate(self, mark: str) -> None:
        def lead_description(tool: Members) -> bool:
            is_custom = plain(tool.get("type")) in (None, "custom")
            return is_custom and not plain(tool.get("defer_loading")) and lead(tool, "description", mark)

        tools = edit_first(self.fields.get("tools"), lead_description)
        self.put("tools", tools)
        self.put("system", self._marked_system(mark, tools_lead=tools is not None))

    def _marked_system(self, mark: str, tools_lead: bool) -> Any:
        """Anthropic caches tools first, and other servers the system prompt. Both get the mark."""
        blocks = elements(self.fields.get("system"))
        if not blocks:
            system = self.get("system") or ""
            if not isinstance(system, str):
                return None
            header, _, rest = system.partition("\n")
            return f"{header}\n{mark}{rest}" if system.startswith(BILLING_HEADER) else mark + system
        # Claude Code's billing block and its identity line are recognised upstream by their position.
        texts = [_short_text(block) for block in blocks[:2]]
        place = int(texts[0].startswith(BILLING_HEADER))
        if tools_lead and place < len(blocks) and _IDENTITY.fullmatch(texts[place]):
            place += 1
        blocks.insert(place, {"type": "text", "text": mark})
        return blocks

    def disable_cache(self) -> None:
        inside = ("tools", "system", "messages", "content", "source", "tool_references")
        self.remove_everywhere("cache_control", inside)
        if self._advisors:
            self.remove_everywhere("caching", ("tools",))

    def meter(self, status: int, content_type: str) -> Meter:
        return ResponseMeter(MessagesTally(self.model), status)


def _short_text(block: Any) -> str:
    """Empty for a block too long to be Claude Code's billing block or identity line."""
    return str(at(plain(block), "text")) if len(block) < _LONGEST_PREAMBLE else ""


def _limited(fallback: dict[str, Any], tokens: int) -> dict[str, Any]:
    own = whole_number(fallback.get("max_tokens"), "fallbacks.max_tokens")
    return fallback | {"max_tokens": tokens} if own and own > tokens else fallback
