"""The tool-calling loop in which a chat model answers a question about the scene graph."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from scenemem.errors import SceneMemError
from scenemem.query.chat import ChatClient, ChatMessage, ChatReply
from scenemem.query.tools.context_window import TruncationDetector
from scenemem.query.tools.dispatcher import ToolDispatcher, ToolResponse

MAX_ROUNDS = 10
MAX_CALLS_PER_ROUND = 8
STYLE_PROMPT = "Answer briefly, from the tools' results alone. If the memory does not know, say so."
FINAL_ROUND_PROMPT = "No more tool calls. Answer from what you have, and say what you could not find out."
CALL_LIMIT_RESPONSE = ToolResponse(f"Not run: make at most {MAX_CALLS_PER_ROUND} calls at once.", failed=True)


@dataclass(frozen=True, slots=True)
class ToolCallRecord:
    tool: str
    arguments: str
    result: str
    failed: bool


@dataclass(frozen=True, slots=True)
class LlmAnswer:
    text: str
    calls: list[ToolCallRecord]


def answer_question(
    tools: ToolDispatcher,
    client: ChatClient,
    question: str,
    *,
    send_images: bool = False,
    max_rounds: int = MAX_ROUNDS,
    on_tool_call: Callable[[ToolCallRecord], None] = lambda call: None,
) -> LlmAnswer:
    """Answer `question` with up to `max_rounds` rounds of tool calls, after which an answer is forced.

    `send_images` enables the `picture` and `look` tools, for multimodal models. `on_tool_call` follows each call.

    An endpoint may truncate a conversation to its context without an error. Ollama drops the oldest messages other than
    the system prompt, and then the start of the prompt, so the question is also in the system prompt and each result.
    An answer to a truncated conversation is discarded, and requested again from the results alone.
    """
    if not question.strip():
        raise SceneMemError('question is empty. Ask a question, such as "where is my backpack?"')
    schemas = [
        schema
        for schema in tools.schemas()
        if send_images or not tools.tool_classes[schema["function"]["name"]].returns_images
    ]
    now = datetime.now().astimezone().isoformat(timespec="minutes")
    system_prompt = f"{tools.instructions} {STYLE_PROMPT} The time is {now}. The user's question is: {question}"
    messages: list[ChatMessage] = [{"role": "system", "content": system_prompt}, {"role": "user", "content": question}]
    calls: list[ToolCallRecord] = []
    detector = TruncationDetector(client)
    for _ in range(max_rounds):
        reply = client.complete(messages, schemas)
        detector.add_request(messages, schemas, reply)
        if not reply.tool_calls:
            break
        messages.append(reply.message)
        jpegs: list[bytes] = []
        for index, (call_id, name, arguments) in enumerate(reply.tool_calls):
            response = tools.call(name, arguments) if index < MAX_CALLS_PER_ROUND else CALL_LIMIT_RESPONSE
            messages.append({"role": "tool", "tool_call_id": call_id, "content": _format_result(response, question)})
            jpegs += response.jpegs if send_images else ()
            calls.append(ToolCallRecord(name, arguments, response.text, response.failed))
            on_tool_call(calls[-1])
        if jpegs:  # a tool message cannot contain an image
            messages.append({"role": "user", "content": list(map(_make_image_part, jpegs))})
    else:
        messages.append({"role": "user", "content": FINAL_ROUND_PROMPT})
        reply = client.complete(messages, schemas, tool_choice="none")
        detector.add_request(messages, schemas, reply)
    if detector.is_truncated:
        reply = _answer_from_results(client, detector, messages[0], calls)
    if not reply.text.strip():
        raise SceneMemError(
            f"{client.model} gave no answer after {len(calls)} tool calls. Try a model that calls tools."
        )
    return LlmAnswer(reply.text.strip(), calls)


def _answer_from_results(
    client: ChatClient, detector: TruncationDetector, system_message: ChatMessage, calls: list[ToolCallRecord]
) -> ChatReply:
    """Request the answer without the tool definitions, and with all results in the last message, which is kept."""
    results = dict.fromkeys(f"{call.tool}({call.arguments}): {call.result}" for call in calls if not call.failed)
    messages = [system_message, {"role": "user", "content": "\n".join([*results, FINAL_ROUND_PROMPT])}]
    reply = client.complete(messages)
    if detector.has_filled_context(messages, reply):
        raise SceneMemError(
            f"The tool results exceed the context of {client.model}, which kept {reply.prompt_tokens} tokens. "
            "Increase its context length, which for Ollama is OLLAMA_CONTEXT_LENGTH"
        )
    return reply


def _format_result(response: ToolResponse, question: str) -> str:
    if (data := response.data) is None:
        return response.text
    return json.dumps(data | {"user_question": question}, ensure_ascii=False, separators=(",", ":"))


def _make_image_part(jpeg: bytes) -> ChatMessage:
    return {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()}}
