"""Assembles the real `Models` for an agent."""

from collections.abc import Sequence

from scenemem.agents.models import Models
from scenemem.agents.real.backends import EndpointBackend, TransformersBackend, VlmBackend
from scenemem.agents.real.cache import load_cached_models
from scenemem.agents.real.fallback_vlm import FallbackVlm
from scenemem.agents.real.perception_adapter import PerceptionAdapter
from scenemem.agents.real.structured_output import (
    DEFAULT_MAX_TOKENS,
    ReplyLogger,
    StructuredOutputClient,
    StructuredOutputConfig,
)
from scenemem.agents.real.target_tracker import TargetTracker
from scenemem.agents.real.vlm import PromptedVlm
from scenemem.agents.real.zero_shot_vlm import ZeroShotVlm
from scenemem.ingest.options import DEFAULT_DETECTOR, DEFAULT_IMAGE_TEXT, PerceptionOptions
from scenemem.ingest.perception.models import PerceptionModels, load_models
from scenemem.query.chat import ChatClient

DEFAULT_VLM = "Qwen/Qwen2.5-VL-7B-Instruct"


def create_llm_client(
    log: ReplyLogger,
    vlm: str = DEFAULT_VLM,
    url: str | None = None,
    *,
    device: str | None = None,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> StructuredOutputClient:
    """Return a client for the model `vlm`, served at the OpenAI-compatible `url` or, if that is None, in-process."""
    backend: VlmBackend = EndpointBackend(ChatClient(url, vlm)) if url else TransformersBackend(vlm, device)
    return StructuredOutputClient(backend, log, StructuredOutputConfig(max_tokens=max_tokens))


def real_models(
    log: ReplyLogger,
    vlm: str | None = None,
    url: str | None = None,
    *,
    detector: str = DEFAULT_DETECTOR,
    labels: Sequence[str] = (),
    image_text: str = DEFAULT_IMAGE_TEXT,
    device: str | None = None,
    max_tokens: int = DEFAULT_MAX_TOKENS,
    cache: bool = False,
) -> Models:
    """Load open-vocabulary perception and, if `vlm` or `url` is given, a VLM.

    Args:
        log: Receives every VLM exchange. Pass the session's `Recorder.reply`.
        vlm: The model name. Default with a `url`: DEFAULT_VLM.
        url: An OpenAI-compatible endpoint. If None, the VLM runs in this process.
        detector, labels, image_text, device: As for `SceneMemory.ingest`.
        max_tokens: The limit for each VLM answer.
        cache: Whether to reuse the model outputs for images that this process has already processed.
    """
    options = PerceptionOptions(detector=detector, labels=labels, image_text=image_text, device=device)
    perception_models = load_cached_models(options) if cache else load_models(options)
    return build_agent_models(perception_models, log, vlm, url, device=device, max_tokens=max_tokens)


def build_agent_models(
    perception_models: PerceptionModels,
    log: ReplyLogger,
    vlm: str | None = None,
    url: str | None = None,
    *,
    device: str | None = None,
    max_tokens: int = DEFAULT_MAX_TOKENS,
) -> Models:
    """Like `real_models`, with perception models that are already loaded."""
    perception = PerceptionAdapter(perception_models)
    tracker = TargetTracker(perception)
    zero_shot_vlm = ZeroShotVlm(perception, tracker)
    if not (vlm or url):
        return Models(tracker, zero_shot_vlm, zero_shot_vlm, eyes=perception)
    client = create_llm_client(log, vlm or DEFAULT_VLM, url, device=device, max_tokens=max_tokens)
    return Models(tracker, zero_shot_vlm, FallbackVlm(zero_shot_vlm, PromptedVlm(client)), client, perception)
