"""`answer_question` against a mock endpoint that truncates a prompt as Ollama does."""

import json
from types import SimpleNamespace

import pytest

from scenemem.errors import SceneMemError
from scenemem.query.chat import ChatReply, ToolCall
from scenemem.query.tools.ask import answer_question
from scenemem.query.tools.dispatcher import ToolResponse


class TruncatingClient:
    """Calls a tool `call_count` times, then answers with the indices of the results that are in its context."""

    model = "mock"

    def __init__(self, context_tokens, call_count):
        self.context_tokens, self.call_count, self.request_count = context_tokens, call_count, 0

    def complete(self, messages, tools=(), **options):
        system, *history = messages
        while len(prompt := json.dumps([tools, system, history])) > 4 * self.context_tokens and len(history) > 1:
            del history[0]
        prompt = prompt[-4 * self.context_tokens :]
        self.request_count += 1
        calls = [ToolCall("id", "find", str(self.request_count))] if self.request_count <= self.call_count else []
        text = " ".join(index for index in "123456" if f"result-{index}" in prompt)
        return ChatReply(text, calls, {"role": "assistant", "content": ""}, prompt_tokens=len(prompt) // 4)


TOOLS = SimpleNamespace(
    instructions="",
    tool_classes={"find": SimpleNamespace(returns_images=False)},
    schemas=lambda: [{"function": {"name": "find", "description": "x" * 8700}}],
    call=lambda name, arguments: ToolResponse(json.dumps({f"result-{arguments}": "y" * 4000})),
)


@pytest.mark.parametrize(("context_tokens", "request_count"), [(4096, 6), (16384, 4)])
def test_answer_is_based_on_all_results(context_tokens, request_count):
    client = TruncatingClient(context_tokens, call_count=3)
    assert answer_question(TOOLS, client, "where?").text == "1 2 3"
    assert client.request_count == request_count


def test_results_that_exceed_the_context_are_an_error():
    with pytest.raises(SceneMemError, match="OLLAMA_CONTEXT_LENGTH"):
        answer_question(TOOLS, TruncatingClient(4096, call_count=5), "where?")
