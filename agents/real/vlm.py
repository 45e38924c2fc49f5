"""Implements `Vlm` by prompting a general-purpose VLM and parsing its replies.

A parser's ValueError message is part of the retry prompt.
"""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from PIL import ImageDraw
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, FiniteFloat

from scenemem.agents.body import Observation
from scenemem.agents.models import ImageSpaceNode, LocalSceneGraph
from scenemem.agents.real.coordinate_formats import CoordinateFormat, ImageSize
from scenemem.agents.real.observation_conversion import back_project_boxes, get_colour_image
from scenemem.agents.real.structured_output import StructuredOutputClient, parse_json_reply, prepare_vlm_image
from scenemem.ingest.models.detector import BoundingBox2D
from scenemem.memory.events import Detection
from scenemem.memory.fields import Label, PlaceKind
from scenemem.memory.geometry.points import Point

VIEW_NAMES = ("front", "left", "back", "right")
ROOM_TYPES = (
    "bathroom", "bedroom", "closet", "dining room", "garage", "gym", "hallway", "kitchen", "laundry room",
    "living room", "office", "stairs",
)  # fmt: skip
MAX_WORD_TOKENS = 12  # for an answer of one or two words
MAX_BOX_TOKENS = 80
MARKER_HALF_SIZE_M = 0.7  # half the side of the box drawn around the object to verify
DETECTION_SCORE = 0.8  # confidence of a VLM detection

SURVEY_PROMPT = """These are the front, left, back and right views of a robot.
Mark the points on the floor where it could go to explore: each doorway (room_entry), the foot or head of any stairs \
(stairs), each place where ways cross (intersection), and the middle of each open space (normal). Mark each once.
{units}
Answer with JSON alone, in this form:
{{"kind": "normal", "room": "kitchen", "objects": ["fridge"], \
"nodes": [{{"view": "left", "point": {point}, "kind": "room_entry"}}], "edges": [[0, 1]]}}
"kind" and "room" describe where the robot stands; the room is one of {rooms}. In "edges", 0 is the robot and the \
nodes count from 1. Join two only if one could walk straight from one to the other."""
ROOM_PROMPT = "What kind of room is this: {rooms}? Answer with its name alone."
VERIFICATION_PROMPT = "Is the thing in the red box a {label}? {context}\nAnswer yes or no."
REDETECTION_PROMPT = """Is there a {label} in this image? {context}
If there is none, answer no. If there is, answer with its box alone: {box}. {units}"""

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
# Matches [x, y, x, y], and Qwen2-VL's (x,y),(x,y).
BOX_PATTERN = re.compile(rf"[\[(]{_NUMBER},{_NUMBER}\)?\s*,\s*\(?{_NUMBER},{_NUMBER}[\])]")
EMPTY_BOX_PATTERN = re.compile(r"\[\s*\]")


def _normalise_enum_value(value: object) -> object:
    return value.strip().lower().replace(" ", "_") if isinstance(value, str) else value


_NodeKind = Annotated[PlaceKind, BeforeValidator(_normalise_enum_value)]


class _NodeReply(BaseModel):
    view: Annotated[Literal["front", "left", "back", "right"], BeforeValidator(_normalise_enum_value)]
    point: tuple[FiniteFloat, FiniteFloat] = Field(validation_alias=AliasChoices("point", "point_2d", "pixel"))
    kind: _NodeKind = "normal"


class _SurveyReply(BaseModel):
    kind: _NodeKind = "normal"
    room: Label | None = None
    objects: list[Label] = []
    nodes: list[_NodeReply] = Field(max_length=50)
    edges: list[tuple[int, int]] = Field([], max_length=500)


def format_survey_prompt(coordinates: CoordinateFormat, size: ImageSize) -> str:
    return SURVEY_PROMPT.format(
        point=coordinates.point_template, units=coordinates.describe_units(size), rooms=", ".join(ROOM_TYPES)
    )


def format_survey_reply(survey: LocalSceneGraph, coordinates: CoordinateFormat, size: ImageSize) -> str:
    """Return the reply that `PromptedVlm.survey` parses as `survey`."""
    nodes = [
        {"view": VIEW_NAMES[node.view], "point": coordinates.encode_point(node.pixel, size), "kind": node.kind}
        for node in survey.nodes
    ]
    return json.dumps(
        {"kind": survey.kind, "room": survey.room, "objects": survey.objects, "nodes": nodes, "edges": survey.edges}
    )


def _parse_room(reply: str) -> str:
    if match := re.search("|".join(ROOM_TYPES), reply.lower().replace("_", " ")):
        return match[0]
    raise ValueError("it names none of the rooms")


def _parse_yes_no(reply: str) -> bool:
    if match := re.match(r"\W*(yes|no)\b", reply.lower()):
        return match[1] == "yes"
    raise ValueError("it is neither yes nor no")


class PromptedVlm:
    def __init__(self, client: StructuredOutputClient) -> None:
        self._client, self._format = client, client.coordinate_format

    def survey(self, views: Sequence[Observation]) -> LocalSceneGraph | None:
        images = [prepare_vlm_image(view) for view in views]
        size = images[0].size

        def parse_survey(reply: str) -> LocalSceneGraph:
            survey = parse_json_reply(reply, _SurveyReply)
            pixels = [self._format.normalise_point(node.point, size) for node in survey.nodes]
            if not all(0 <= fraction <= 1 for pixel in pixels for fraction in pixel):
                raise ValueError("a point is outside the image")
            nodes = [
                ImageSpaceNode(VIEW_NAMES.index(node.view), pixel, node.kind)
                for node, pixel in zip(survey.nodes, pixels, strict=True)
            ]
            edges = survey.edges or [(0, index + 1) for index in range(len(nodes))]
            return LocalSceneGraph(
                survey.kind, survey.room and survey.room.lower().replace("_", " "), nodes, edges, survey.objects
            )

        return self._client.request_parsed(format_survey_prompt(self._format, size), images, parse_survey)

    def room(self, view: Observation) -> str | None:
        return self._client.request_parsed(
            ROOM_PROMPT.format(rooms=", ".join(ROOM_TYPES)), [prepare_vlm_image(view)], _parse_room, MAX_WORD_TOKENS
        )

    def verify(self, view: Observation, label: str, position: Point, context: str = "") -> bool | None:
        if not view.is_in_image(np.array(position)):
            return None
        image = prepare_vlm_image(view)
        diagonal = view.world_from_camera[:3, :2].sum(axis=1) * MARKER_HALF_SIZE_M
        corners = view.project_points(np.array([position - diagonal, position + diagonal])).clip(0, 1) * image.size
        ImageDraw.Draw(image).rectangle(corners.ravel().tolist(), outline="red", width=3)
        return self._client.request_parsed(
            VERIFICATION_PROMPT.format(label=label, context=context), [image], _parse_yes_no, MAX_WORD_TOKENS
        )

    def look_for(self, view: Observation, label: str, context: str = "") -> Detection | None:
        image = prepare_vlm_image(view)
        height, width = get_colour_image(view).shape[:2]

        def parse_boxes(reply: str) -> list[BoundingBox2D]:
            if match := BOX_PATTERN.search(reply):
                corners = np.array(match.groups(), float).reshape(2, 2)
                fractions = np.clip([self._format.normalise_point(corner, image.size) for corner in corners], 0, 1)
                left, top, right, bottom = (fractions * (width, height)).ravel().tolist()
                if left < right and top < bottom:
                    return [BoundingBox2D(label, DETECTION_SCORE, (left, top, right, bottom))]
            elif EMPTY_BOX_PATTERN.search(reply) or not _parse_yes_no(reply):
                return []
            raise ValueError("it has no box inside the image")

        prompt = REDETECTION_PROMPT.format(
            label=label,
            context=context,
            box=self._format.box_template,
            units=self._format.describe_units(image.size),
        )
        boxes = self._client.request_parsed(prompt, [image], parse_boxes, MAX_BOX_TOKENS) or []
        return next(iter(back_project_boxes(view, boxes)), None)
