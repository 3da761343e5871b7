import time

import pytest
from msgspec.structs import replace

from captioner import CaptionerError
from captioner.data.encoders import CLIP, SIGLIP, HubFile, file_sha256


def test_with_no_network_the_error_says_at_once_what_to_fetch(no_network, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("It waited to try again."))
    monkeypatch.delenv("CAPTIONER_ENCODER", raising=False)
    with pytest.raises(
        CaptionerError, match=r"Fetch https://\S+/model.safetensors.*--encoder-folder"
    ):
        CLIP.fetch(CLIP.weights, None)


def test_a_named_folder_is_read_and_checked(no_network, tmp_path):
    with pytest.raises(CaptionerError, match="does not exist"):
        CLIP.fetch(CLIP.weights, tmp_path)
    (path := tmp_path / "model.safetensors").write_bytes(b"other weights")
    assert CLIP.fetch(HubFile(path.name, file_sha256(path)), str(tmp_path)) == path
    with pytest.raises(CaptionerError, match="SHA-256"):
        CLIP.fetch(CLIP.weights, tmp_path)
    assert not no_network


def test_one_folder_holds_several_encoders(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_ENCODER", str(tmp_path))
    (tmp_path / SIGLIP.name).mkdir()
    for entry, folder in ((CLIP, tmp_path), (SIGLIP, tmp_path / SIGLIP.name)):
        (folder / "model.safetensors").write_text(entry.name)
    for entry in (CLIP, SIGLIP):
        assert entry.fetch(HubFile("model.safetensors", ""), None).read_text() == entry.name


def test_at_another_size_an_encoder_loses_only_its_calibration():
    larger = CLIP.spec(288)
    assert larger.entry.masks_last_cell
    assert larger.entry.text
    assert larger.calibration is None
    assert CLIP.spec().calibration.is_file()
    other = replace(larger, name="resnet152.tv_in1k")
    assert (other.entry.text, other.entry.masks_last_cell, other.text_entry) == (None, False, CLIP)
