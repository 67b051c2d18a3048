import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from fairseq_s2sdm import UserError
from fairseq_s2sdm.captioning.images import Backbone, open_photo
from fairseq_s2sdm.captioning.store import FeatureStore
from tests.captioning.scenes import s2sdm, write_photos


def two_tones():
    photo = Image.new("RGB", (8, 4), "white")
    photo.paste((100, 100, 100), (0, 0, 3, 4))
    return photo


def test_every_kind_of_photo_opens_as_a_viewer_shows_it(tmp_path):
    plain = two_tones()
    plain.convert("L").save(tmp_path / "grey.png")
    plain.convert("CMYK").save(tmp_path / "cmyk.tif")
    Image.fromarray(np.asarray(plain)[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    clear = Image.new("RGBA", plain.size, (0, 0, 0, 0))
    clear.paste((100, 100, 100, 255), (0, 0, 3, 4))
    clear.save(tmp_path / "clear.png")
    clear.quantize().save(tmp_path / "palette.png")
    (exif := Image.Exif())[0x0112] = 6  # turn it clockwise to view
    plain.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    for file in tmp_path.iterdir():
        assert np.array_equal(open_photo(file), plain), file.name


@pytest.mark.slow
def test_the_grid_is_the_backbones_map_pooled(tmp_path, backbone, capsys):
    from transformers import ResNetModel

    write_photos(tmp_path / "photos", [{"filepath": "a", "filename": "Dog.PNG"}])
    (tmp_path / "photos/broken.jpg").write_bytes(b"<html>404</html>")
    Image.new("F", (4, 4), 0.8).save(tmp_path / "photos/depth.tif")
    (tmp_path / "photos/._Dog.png").write_bytes(b"")
    flags = ["--backbone", backbone, "--image-size", 32, "--grid", 2]
    s2sdm("features", tmp_path / "photos", "--out", tmp_path / "store", *flags)
    log = capsys.readouterr().err
    assert "broken.jpg is not an image" in log
    assert "; 2 could not be read" in log

    photo = Image.open(tmp_path / "photos/a/Dog.PNG").resize((32, 32))
    pixels = (torch.tensor(np.array(photo)).permute(2, 0, 1) / 255 - 0.5) / 0.25
    maps = ResNetModel.from_pretrained(backbone)(pixels[None]).last_hidden_state.detach()
    top_right = maps[0, :, :2, 2:].mean(dim=(1, 2))
    store = FeatureStore(tmp_path / "store")
    assert list(store.entries) == ["a/Dog.PNG"]
    np.testing.assert_allclose(store["a/Dog.PNG"][1], top_right, atol=1e-2)

    with pytest.raises(SystemExit, match=r"holds --backbone .* --grid 2, and not .* --grid 4"):
        s2sdm("features", tmp_path / "photos", "--out", tmp_path / "store", *flags[:-2])
    with pytest.raises(UserError, match="--grid 9 is finer than the 4"):
        Backbone(str(backbone), 32, 9)


@pytest.mark.slow
def test_a_backbone_that_lacks_weights_is_not_filled_in_at_random(tmp_path, backbone):
    from safetensors.torch import load_file, save_file

    file = shutil.copytree(backbone, tmp_path / "copy") / "model.safetensors"
    weights = load_file(backbone / file.name)
    del weights["embedder.embedder.convolution.weight"]
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(UserError, match=r"lacks 1 of its weights, such as embedder"):
        Backbone(str(file.parent), 32, None)


@pytest.mark.slow
def test_a_timm_resnet_gives_timms_own_output():
    try:
        network = Backbone("timm/resnet18.a1_in1k", 224, None).network
    except UserError as error:
        if not isinstance(error.__context__, OSError):
            raise
        pytest.skip("the hub cannot be reached")
    pixels = torch.linspace(0, 300, 3 * 224 * 224).sin().view(1, 3, 224, 224)
    diagonal = network(pixels.to(network.device)).last_hidden_state.mean(dim=(0, 1)).diagonal()
    from_timm_1_0_32 = [0.061392, 0.093904, 0.145414, 0.068630, 0.045491, 0.056377, 0.090831]
    assert diagonal.tolist() == pytest.approx(from_timm_1_0_32, abs=1e-3)


def test_grids_and_boxes_are_imported_and_bad_files_named(tmp_path, capsys):
    grid, boxes = np.arange(24.0).reshape(2, 2, 6), np.ones((11, 6), np.float32)
    (arrays := tmp_path / "arrays").mkdir()
    np.savez(arrays / "1.npz", feat=grid, boxes=np.zeros(4))
    np.save(arrays / "2.npy", boxes)
    np.save(arrays / "narrow.npy", np.ones((3, 5)))
    np.save(arrays / "channels_first.npy", np.ones((64, 4, 6)))
    np.save(arrays / "nan.npy", boxes * np.nan)
    np.save(arrays / "pickled.npy", np.array([{}]), allow_pickle=True)
    s2sdm("features", arrays, "--out", tmp_path / "store")
    store, log = FeatureStore(tmp_path / "store"), capsys.readouterr().err
    assert list(store.entries) == ["1.npz", "2.npy"]
    assert np.array_equal(store["1.npz"], grid.reshape(4, 6))
    assert np.array_equal(store["2.npy"], boxes)
    assert all(f"{name}.npy" in log for name in ("narrow", "channels_first", "nan", "pickled"))
