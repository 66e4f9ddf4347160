"""Editing and bounding a Gemini request. Its model is in the path."""

from typing import Any
from urllib.parse import quote

from perwin.records.calls import Bounds
from perwin.wires.base import Meter
from perwin.wires.gemini.keys import either, spelling
from perwin.wires.gemini.usage import GeminiTally
from perwin.wires.meter import ResponseMeter
from perwin.wires.request import SplicedRequest, no_off_switch, whole_number
from perwin.wires.splice import Members, edit_first, elements, lead, members, plain
from perwin.wires.values import label


class GeminiRequest(SplicedRequest):
    conversation = "contents"
    media_marks = (b'Data"', b'_data"')

    def __init__(self, path: str, body: bytes) -> None:
        super().__init__(path, body)
        self._folder, _, call = path.rpartition("/")
        self.model, _, self._method = call.partition(":")
        config = self._setting("generationConfig")
        thinking = either(config, "thinkingConfig")
        self.effort = label(either(thinking, "thinkingLevel") or either(thinking, "thinkingBudget"))
        self._limit = whole_number(either(config, "maxOutputTokens"), "maxOutputTokens") or None
        self._choices = whole_number(either(config, "candidateCount"), "candidateCount") or 1

    def _setting(self, key: str) -> Any:
        return self.get(spelling(self.fields, key))

    def set_model(self, model: str) -> None:
        self.model = model.removeprefix("models/")
        self.path = f"{self._folder}/{quote(self.model, safe='@')}:{self._method}"

    def bounds(self) -> Bounds:
        return Bounds(
            prompt_tokens=self.prompt_tokens(),
            max_output=self._limit,
            choices=self._choices,
            cache_write="none",
            service_tier=(label(self._setting("serviceTier")) or "standard")
            .lower()
            .removeprefix("service_tier_"),
        )

    def stored_tokens(self) -> int | None:
        return None if self._setting("cachedContent") else 0

    def limit_output(self, tokens: int) -> None:
        self._limit = min(self._limit or tokens, tokens)
        key = spelling(self.fields, "generationConfig")
        config = members(self.fields.get(key))
        self.put(key, config | {spelling(config, "maxOutputTokens"): self._limit})

    def isolate(self, mark: str) -> None:
        def lead_parts(content: Members) -> bool:
            parts = content.get("parts")
            content["parts"] = [{"text": mark}, *(elements(parts) or ([parts] if members(parts) else []))]
            return True

        def lead_description(tool: Members) -> bool:
            key = spelling(tool, "functionDeclarations")
            tool[key] = edit_first(tool.get(key), lambda function: lead(function, "description", mark))
            return tool[key] is not None

        if self._setting("cachedContent"):  # Such a request may carry neither instruction nor tools.
            self.put("contents", edit_first(self.fields.get("contents"), lead_parts))
            return
        # One tool holds all the functions, so a guess at where it ends would fall inside it.
        self.put("tools", edit_first(elements(self.fields.get("tools")), lead_description))
        key = spelling(self.fields, "systemInstruction")
        instruction = members(self.fields.get(key))
        if instruction or not plain(self.fields.get(key)):
            lead_parts(instruction)
            self.put(key, instruction)

    def disable_cache(self) -> None:
        raise no_off_switch(self.model)

    def meter(self, status: int, content_type: str) -> Meter:
        return ResponseMeter(GeminiTally(), status)
