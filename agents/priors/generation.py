"""Generates priors for a new target category, by prompting an LLM or by transfer from similar concepts."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import softmax

from scenemem.agents.models import Llm
from scenemem.agents.priors.file import PriorLink, PriorLinks
from scenemem.agents.priors.scene import add_priors, read_scene_relations
from scenemem.errors import SceneMemError
from scenemem.memory.events import Relation
from scenemem.memory.fields import Label, Length, UnitInterval
from scenemem.memory.fold.synonyms import get_concept
from scenemem.memory.store import Store

MAX_SOURCE_CONCEPTS = 3  # whose relations are transferred
MIN_SOURCE_SIMILARITY = 0.45  # cosine between a source concept's name and the target's
MAX_SIMILARITY_GAP = 0.1  # between a source concept and the most similar one
# For the estimate of a target's rooms, chosen by leave-one-out cross-validation on the default priors.
CONCEPT_TEMPERATURE, ROOM_NAME_TEMPERATURE, ROOM_NAME_WEIGHT = 0.05, 0.04, 0.25
MIN_ROOM_CONFIDENCE = 0.05
MAX_GENERATED_LINKS = 30  # per list in an LLM's reply
MAX_TARGET_LENGTH = 100  # characters

RELATION_SCHEMA_PROMPT = """topology is one of: in, on, under, next to, near, adjoins. direction is one of: above, \
below, beside, in front of, behind, facing. distance is between centres, in metres. confidence runs from 0 to 1."""
GENERATION_PROMPT = """You know how homes and other indoor spaces are usually laid out. A robot has to find a {target}.
List the rooms that it is typically in, chosen from: {rooms}.
List up to eight objects that are typically near it, each read as "the {target} is <topology> and <direction> it".
{words}"""


# The names and docstrings of these two response models are part of the JSON schema in the prompt.
class Answer(BaseModel):
    """One relation, as a model gives it."""

    name: Label
    confidence: UnitInterval
    topology: Label | None = None
    direction: Label | None = None
    distance: Length | None = None


class Answers(BaseModel):
    rooms: list[Answer] = Field([], max_length=MAX_GENERATED_LINKS)
    objects: list[Answer] = Field([], max_length=MAX_GENERATED_LINKS)

    def to_links(self) -> PriorLinks:
        return PriorLinks(
            rooms=[PriorLink(**answer.model_dump()) for answer in self.rooms],
            objects=[PriorLink(**answer.model_dump()) for answer in self.objects],
        )


def generate_relations(target: str, llm: Llm, existing_relations: Sequence[Relation]) -> list[Relation]:
    """Prompt `llm` for the relations of `target`, as in SR-Nav's graph initialisation. Empty if it gives no answer."""
    rooms = ", ".join(sorted({relation.object for relation in existing_relations if relation.object_kind == "room"}))
    answers = llm.ask(GENERATION_PROMPT.format(target=target, rooms=rooms, words=RELATION_SCHEMA_PROMPT), Answers)
    if not answers:
        return []
    return [relation for relation in answers.to_links().to_relations(target, "object") if relation.object != target]


def transfer_relations(target: str, existing_relations: Sequence[Relation]) -> tuple[list[Relation], list[str]]:
    """Copy to `target` the object relations of the concepts with the most similar names, and estimate its rooms.

    Returns:
        The relations, with each confidence scaled by the cosine similarity, and the names of the source concepts.
    """
    from scenemem.memory.index.text_embedder import TextEmbedder

    object_relations = [relation for relation in existing_relations if relation.subject_kind == "object"]
    room_relations = [relation for relation in object_relations if relation.object_kind == "room"]
    concepts = sorted({relation.subject for relation in object_relations})
    names = [*concepts, *sorted({relation.object for relation in room_relations})]
    embeddings = TextEmbedder().embed([target, *names])
    cosines = dict(zip(names, np.minimum(embeddings[1:] @ embeddings[0], 1).tolist(), strict=True))
    nearest = sorted(concepts, key=lambda concept: -cosines[concept])[:MAX_SOURCE_CONCEPTS]
    if not nearest or (max_cosine := cosines[nearest[0]]) < MIN_SOURCE_SIMILARITY:
        return [], []
    min_cosine = max(max_cosine - MAX_SIMILARITY_GAP, MIN_SOURCE_SIMILARITY)
    sources = [concept for concept in nearest if cosines[concept] >= min_cosine]
    transferred = [
        relation.model_copy(
            update={"subject": target, "confidence": round(relation.confidence * cosines[relation.subject], 2)}
        )
        for relation in object_relations
        if relation.subject in sources and relation.object_kind == "object" and relation.object != target
    ]
    transferred.sort(key=lambda relation: relation.confidence)
    relations = list({relation.object: relation for relation in transferred}.values())
    for room, estimate in _estimate_room_confidences(room_relations, cosines).items():
        if (confidence := round(estimate * max_cosine, 2)) >= MIN_ROOM_CONFIDENCE:
            relations.append(
                Relation(subject=target, object=room, object_kind="room", topology="in", confidence=confidence)
            )
    return relations, sources


def _estimate_room_confidences(room_relations: Sequence[Relation], cosines: Mapping[str, float]) -> dict[str, float]:
    """Mix a kernel regression over all concepts' rooms with the similarity of each room's own name.

    The nearest name alone often shares only its head noun with the target, as "towel rack" does with "wine rack".
    """

    def compute_weights(names: Iterable[str], temperature: float) -> dict[str, float]:
        unique = sorted(set(names))
        return dict(zip(unique, softmax([cosines[name] / temperature for name in unique]).tolist(), strict=True))

    if not room_relations:
        return {}
    concept_weights = compute_weights((relation.subject for relation in room_relations), CONCEPT_TEMPERATURE)
    room_weights = compute_weights((relation.object for relation in room_relations), ROOM_NAME_TEMPERATURE)
    confidences = {room: ROOM_NAME_WEIGHT * weight for room, weight in room_weights.items()}
    for relation in room_relations:
        confidences[relation.object] += (1 - ROOM_NAME_WEIGHT) * concept_weights[relation.subject] * relation.confidence
    return confidences


def add_target_priors(store: Store, scene: str, target: str, llm: Llm | None) -> str | None:
    """Add priors for the concept `target` to a scene. Return their source, or None if neither method yields any."""
    existing_relations = read_scene_relations(store, scene)
    relations, source = generate_relations(target, llm, existing_relations) if llm else [], "llm"
    if not relations:
        relations, source_concepts = transfer_relations(target, existing_relations)
        source = f"borrowed from {', '.join(source_concepts)}"[:200]
    if not relations:
        return None
    add_priors(store, scene, relations, source)
    return source


def parse_target_name(text: str) -> str:
    """Normalise user input to a concept: "the Couch" becomes "sofa"."""
    name = re.sub(r"^(a|an|the|my) ", "", get_concept(text).strip())
    if not 0 < len(name) <= MAX_TARGET_LENGTH:
        raise SceneMemError(
            f"target must be an object category of 1 to {MAX_TARGET_LENGTH} characters, such as 'toilet', "
            f"got {text[:MAX_TARGET_LENGTH]!r} ({len(name)} characters)"
        )
    return get_concept(name)
