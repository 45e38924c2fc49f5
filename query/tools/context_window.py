"""Detects that an endpoint truncated a prompt to its context window, which Ollama does without an error."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from scenemem.query.chat import ChatClient, ChatMessage, ChatReply


@dataclass(frozen=True, slots=True)
class TruncationDetectorConfig:
    min_token_fraction: float = 0.7  # of the tokens that the added text should have, at the first prompt's rate
    probe_words: int = 64  # appended to a prompt, each of which is at least one token


class TruncationDetector:
    """Follows the endpoint's token counts for one growing conversation."""

    def __init__(self, client: ChatClient, config: TruncationDetectorConfig = TruncationDetectorConfig()) -> None:
        self._client, self._config = client, config
        self._tokens_per_character = 0.0
        self._previous_tokens = self._previous_characters = 0
        self.is_truncated = False  # stays true, since the conversation only grows

    def add_request(self, messages: Sequence[ChatMessage], tools: Sequence[ChatMessage], reply: ChatReply) -> None:
        if not reply.prompt_tokens:
            return
        # An endpoint need not count the model's own earlier messages in full: it may omit their reasoning.
        texts = [message["content"] for message in messages if message["role"] != "assistant"]
        characters = sum(len(text) for text in texts if isinstance(text, str))
        if self._previous_tokens:
            expected_growth = (characters - self._previous_characters) * self._tokens_per_character
            growth = reply.prompt_tokens - self._previous_tokens
            self.is_truncated |= growth < int(self._config.min_token_fraction * expected_growth)
        else:
            self._tokens_per_character = reply.prompt_tokens / (characters + len(json.dumps(tools)))
        self._previous_tokens, self._previous_characters = reply.prompt_tokens, characters

    def has_filled_context(self, messages: Sequence[ChatMessage], reply: ChatReply) -> bool:
        """Return whether a longer last message gets no more tokens than it did in `reply`. It makes one request."""
        *earlier, last = messages
        padded = last | {"content": last["content"] + " ok" * self._config.probe_words}
        probe = self._client.complete([*earlier, padded], max_tokens=1)
        if not (probe.prompt_tokens and reply.prompt_tokens):
            return False
        return probe.prompt_tokens - reply.prompt_tokens < self._config.probe_words / 2
