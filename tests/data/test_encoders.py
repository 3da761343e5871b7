import pytest

from captioner import CaptionerError
from captioner.data.encoders import CLIP, VISION_FILE, encoder_file


def test_with_no_network_the_error_says_what_to_fetch(no_network, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.delenv("CAPTIONER_ENCODER", raising=False)
    with pytest.raises(
        CaptionerError, match=r"Fetch https://\S+/model.safetensors.*--encoder-folder"
    ):
        encoder_file(CLIP.name, VISION_FILE, CLIP.sha256, None)


def test_a_named_folder_is_read_and_checked(no_network, tmp_path):
    with pytest.raises(CaptionerError, match="does not exist"):
        encoder_file(CLIP.name, VISION_FILE, CLIP.sha256, tmp_path)
    (tmp_path / VISION_FILE).write_bytes(b"other weights")
    assert encoder_file(CLIP.name, VISION_FILE, None, tmp_path) == tmp_path / VISION_FILE
    with pytest.raises(CaptionerError, match="SHA-256"):
        encoder_file(CLIP.name, VISION_FILE, CLIP.sha256, tmp_path)
    assert not no_network
