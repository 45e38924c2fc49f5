"""The real networks. Grounding DINO and OWLv2 are tiny, with random weights: only their interfaces are tested."""

import numpy as np
import pytest
from PIL import Image

from scenemem.errors import SceneMemError
from scenemem.ingest.models.detector import BoundingBox2D, Detector
from scenemem.ingest.models.segmenter import Segmenter
from scenemem.ingest.models.siglip_text import SiglipTextEncoder
from scenemem.ingest.options import PerceptionOptions
from scenemem.ingest.perception.frames.rgbd_frame import RgbdFrame
from scenemem.ingest.perception.frames.thumbnails import REDACTION_GREY
from scenemem.ingest.perception.models import load_models
from scenemem.ingest.perception.objects.crop_classification import classify_colour
from scenemem.ingest.perception.query_encoder import QueryEncoder
from tests.support.synthetic_room import (
    HEIGHT,
    INTRINSICS,
    OBJECTS,
    WIDTH,
    ColourDetector,
    read_detections,
    read_frames,
    render_sequence,
    write_recording_directory,
)

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
TINY_CONFIG = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def make_tiny_grounding_dino():
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "red", "crate", "bin", "person"]
    swin = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_layers": 1, "decoder_layers": 2}
    text = transformers.BertConfig(vocab_size=len(tokens), **TINY_CONFIG)
    config = transformers.GroundingDinoConfig(backbone_config=swin, text_config=text, num_queries=8, **sizes)
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(tokens)})
    processor = transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessor(), tokenizer)
    return transformers.GroundingDinoForObjectDetection(config), processor


def make_tiny_owlv2():
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    config = transformers.Owlv2Config(
        text_config={**TINY_CONFIG, "vocab_size": len(vocabulary), "max_position_embeddings": 24},
        vision_config={**TINY_CONFIG, "image_size": 64, "patch_size": 16, "initializer_factor": 0.01},
        projection_dim=16,
        initializer_factor=0.01,
    )
    processor = transformers.Owlv2Processor(
        transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64}),
        transformers.CLIPTokenizer(vocabulary, [], model_max_length=24),
    )
    return transformers.Owlv2ForObjectDetection(config), processor


@pytest.mark.parametrize("make_model", [make_tiny_grounding_dino, make_tiny_owlv2])
def test_open_vocabulary_detector_returns_requested_labels(make_model, tmp_path, run_ingest, store):
    torch.manual_seed(0)
    for component in make_model():
        component.save_pretrained(tmp_path / "model")
    with pytest.raises(SceneMemError, match="name some labels"):
        Detector(str(tmp_path / "model"))
    boxes_by_image = Detector(str(tmp_path / "model"), ["Red crate", "bin"], threshold=0).detect(
        [render_sequence()[0][2]] * 2
    )
    assert len(boxes_by_image) == 2
    assert boxes_by_image[0]
    for box in boxes_by_image[0]:
        assert box.label in ("red crate", "bin")
        assert box.compute_intersection_area(BoundingBox2D("image", 1, (0, 0, WIDTH, HEIGHT))) == pytest.approx(
            box.area
        )
    directory = write_recording_directory(tmp_path / "walk", render_sequence()[:3])
    run_ingest(directory, detector=str(tmp_path / "model"), labels="red crate, bin", threshold=0, image_text=None)
    assert {detection.label for detection in read_detections(store, "room")} <= {"red crate", "bin"}
    assert len(read_frames(store, "room")) == 3


def test_detector_rejects_unknown_label_model_and_device(tmp_path):
    with pytest.raises(SceneMemError, match=r"cannot detect the labels kettle.*toaster"):
        Detector(labels=["cup", "kettle"])
    with pytest.raises(SceneMemError, match="Cannot load the model"):
        Detector(str(tmp_path))
    with pytest.raises(SceneMemError, match="Cannot use the device"):
        Detector(device="cuda:99")


def test_siglip_classifies_colour():
    model = load_models(PerceptionOptions()).image_text
    (embedding,) = model.embed_images([render_sequence()[0][2][40:90, 50:110]], 160)
    assert "red" in classify_colour(model, embedding)
    assert np.linalg.norm(embedding) == pytest.approx(1, abs=0.01)


def test_perception_and_lookup_share_one_siglip_instance(monkeypatch):
    model = load_models(PerceptionOptions()).image_text
    monkeypatch.setattr(model, "embed_images", lambda images, side: np.full((len(images), 2), 7))
    assert QueryEncoder().embed_images(model.name, [render_sequence()[0][2]]).tolist() == [[7, 7]]


def test_numpy_text_encoder_agrees_with_transformers():
    phrases = ["a photo of a Rubik's cube.", "long " * 100]
    expected = load_models(PerceptionOptions()).image_text.embed_texts(phrases)
    assert (SiglipTextEncoder().embed_texts(phrases) * expected).sum(axis=1).min() > 0.999  # bfloat16 on some CPUs


def test_siglip_patch_embeddings_segment_image(data):
    model = load_models(PerceptionOptions()).image_text
    image_path = sorted((data / "recordings/lounge/images").iterdir())[215]
    (patches,) = model.embed_patches([np.asarray(Image.open(image_path))])
    probabilities = model.choose(
        patches.astype(np.float32), [f"a photo of a {name}." for name in ("wall", "sofa", "backpack", "floor")]
    )
    fractions = np.bincount(probabilities.argmax(-1).ravel(), minlength=4) / probabilities[..., 0].size
    assert fractions[1] > fractions[2] > 0.01


def test_real_person_is_redacted(data):
    image = np.asarray(Image.open(data / "photos/kitchen/coco_000000397133.jpg"))
    frame = RgbdFrame(0, 0, np.eye(4), image, np.ones(image.shape[:2]), INTRINSICS)
    ((outputs, person_mask),) = load_models(PerceptionOptions()).run_inference([frame])
    assert (outputs.colour[70:345, 390:495] == REDACTION_GREY).all()  # COCO's ground-truth box
    assert person_mask.mean() < 0.25


def test_real_recording_excerpt_yields_backpack_and_sofa(data, tmp_path, cli, memory, scene):
    lounge = data / "recordings/lounge"
    for subdirectory in ("images", "depth"):
        (tmp_path / subdirectory).mkdir()
        for file in sorted((lounge / subdirectory).iterdir())[203:229:2]:
            (tmp_path / subdirectory / file.name).symlink_to(file)
    (tmp_path / "K.txt").symlink_to(lounge / "K.txt")
    np.savetxt(tmp_path / "poses.txt", np.loadtxt(lounge / "poses.txt")[203:229:2])
    cli("ingest", tmp_path, "--scene", scene)
    assert np.linalg.norm(np.subtract(memory.find("my backpack", scene=scene)[0].position, (1.5, 0.4, -0.9))) < 0.3
    assert memory.find("the beige sofa", scene=scene)[0].label == "sofa"


def test_sam_mask_matches_ground_truth():
    colour = render_sequence()[0][2]
    (mask,) = Segmenter().predict_masks(colour, ColourDetector.find_boxes(colour)[:1])
    expected = (colour == OBJECTS["crate"][2]).all(-1)
    assert (mask & expected).sum() / (mask | expected).sum() > 0.8
