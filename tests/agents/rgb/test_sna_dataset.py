import json

import numpy as np
import pytest
import shapely
from click.testing import CliRunner
from PIL import Image

from scenemem.agents.body import EXPLORER_CAMERA, Observation
from scenemem.agents.explorer.inverse_perspective import project_survey_nodes
from scenemem.agents.real.coordinate_formats import get_coordinate_format
from scenemem.agents.real.structured_output import StructuredOutputClient
from scenemem.agents.real.vlm import PromptedVlm
from scenemem.agents.rgb.sna_dataset import write_sna_dataset
from scenemem.cli import main
from scenemem.errors import SceneMemError


def read_samples(directory):
    """Return each sample's prompt, reply and images, through the names that dataset_info.json gives LLaMA-Factory."""
    info = json.loads((directory / "dataset_info.json").read_text())["sna"]
    columns, tags, samples = info["columns"], info["tags"], []
    for row in map(json.loads, (directory / info["file_name"]).read_text().splitlines()):
        messages = row[columns["messages"]]
        assert [message[tags["role_tag"]] for message in messages] == [tags["user_tag"], tags["assistant_tag"]]
        images = [np.asarray(Image.open(directory / path)) for path in row[columns["images"]]]
        samples.append((row, *(message[tags["content_tag"]] for message in messages), images))
    return samples


class ReplayBackend:
    """A model that has memorised one sample."""

    name = "replay"

    def __init__(self, coordinate_format, prompt, reply):
        self.coordinate_format, self._prompt, self._reply = coordinate_format, prompt, reply

    def complete(self, prompt, images, max_tokens, temperature):
        assert "<image>" * len(images) + prompt == self._prompt
        return self._reply


@pytest.mark.parametrize("model", ["Qwen2.5-VL", "Qwen3-VL", "gemini"])
def test_explorer_parses_each_reply_as_the_true_nodes(two_rooms, tmp_path, model):
    coordinates, door_count = get_coordinate_format(model), 0
    assert write_sna_dataset([two_rooms], tmp_path, coordinates, 8, image_shape=(112, 140)) == 8
    for row, prompt, reply, images in read_samples(tmp_path):
        position = tuple(row["position"])
        views = [
            Observation.level(EXPLORER_CAMERA, position, row["yaw_deg"] + 90 * index, colour=image)
            for index, image in enumerate(images)
        ]
        client = StructuredOutputClient(ReplayBackend(coordinates, prompt, reply), lambda *_: None)
        survey = PromptedVlm(client).survey(views)
        assert two_rooms.free_space.contains(shapely.Point(position))
        assert survey.room == two_rooms.find_room(position).category
        for node in project_survey_nodes(survey, views, lambda point: point).candidates:
            true_positions = [true.position for true in two_rooms.nodes if true.kind == node.kind]
            assert np.linalg.norm(np.subtract(true_positions, node.position), axis=1).min() < 0.25
            door_count += node.kind == "room_entry"
        if position[0] < 3.5 and position[1] > 1.5:  # the wall hides the fridge
            assert "fridge" not in survey.objects
    assert door_count


def test_existing_files_are_not_overwritten(two_rooms, tmp_path):
    (tmp_path / "sna.jsonl").write_text("mine")
    with pytest.raises(SceneMemError, match="not empty"):
        write_sna_dataset([two_rooms], tmp_path, get_coordinate_format(""), 1)
    assert (tmp_path / "sna.jsonl").read_text() == "mine"


def test_command_renders_furnished_houses_only(data, tmp_path):
    pytest.importorskip("embreex", reason="needs the extra `render`")
    arguments = ["dataset", str(data / "houses"), str(tmp_path / "sna"), "--count", "1", "--samples", "1"]
    assert "pass --furniture" in CliRunner().invoke(main, arguments).output
    assert "Wrote 1 samples" in CliRunner().invoke(main, [*arguments, "--furniture", str(data / "furnished")]).output
    [(_, prompt, _, images)] = read_samples(tmp_path / "sna")
    assert [image.shape for image in images] == [(644, 728, 3)] * 4
    assert "728 by 644" in prompt
