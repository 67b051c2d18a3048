import json
import shutil

import numpy as np
import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.captioning.folder import CaptionFolder
from tests.captioning.scenes import s2sdm


def test_karpathys_restval_is_training_data_and_features_go_by_coco_id(data):
    folder = CaptionFolder(data)
    assert [folder.size(split) for split in folder.splits] == [72, 9, 9]
    first = folder.images("test")[0]
    assert (first.id, first.name) == (81, "81.npz")
    assert first.captions == ["a red dog runs", "the dog is red and it runs"]


def coco_file(path, ids):
    images = [{"id": n, "file_name": f"COCO_{n}.jpg"} for n in ids]
    annotations = [{"image_id": n, "caption": f"A dog{n}."} for n in ids]
    path.write_text(json.dumps({"images": images, "annotations": annotations}))
    return path


def test_coco_files_are_splits_and_a_caption_without_an_image_is_named(data, tmp_path, capsys):
    train, valid = coco_file(tmp_path / "t.json", [1, 2, 999]), coco_file(tmp_path / "v.json", [3])
    flags = ["--features", data.parent / "store", "--train", train, "--out", tmp_path / "out"]
    for _ in range(2):
        s2sdm("prepare", *flags, "--valid", valid, "--min-count", 2)
    log = capsys.readouterr().err
    assert "1 captions have no image" in log
    assert "COCO_999.jpg" in log
    assert "already holds this data" in log
    folder = CaptionFolder(tmp_path / "out")
    assert {split: folder.size(split) for split in folder.splits} == {"train": 2, "valid": 1}
    assert folder.target_dictionary.symbols[4:] == ["a"]
    with pytest.raises(SystemExit, match="is in both train and valid"):
        s2sdm("prepare", *flags, "--valid", train)


def test_lists_choose_the_splits_and_without_them_images_are_split_off(data, tmp_path):
    table = tmp_path / "captions.csv"
    table.write_text("".join(f"{n}.jpg,A dog\n{n}.jpg,A cat\n" for n in range(40)))
    (tmp_path / "dev.txt").write_bytes(b"\xef\xbb\xbf3.jpg\r\n\r\n5.JPG\r\n")
    flags = ["--features", data.parent / "store", "--captions", table]
    s2sdm("prepare", *flags, "--valid", tmp_path / "dev.txt", "--out", tmp_path / "listed")
    listed = CaptionFolder(tmp_path / "listed")
    assert [image.name for image in listed.images("valid")] == ["3.npz", "5.npz"]
    assert listed.size("train") == 38

    s2sdm("prepare", *flags, "--out", tmp_path / "split")
    split = CaptionFolder(tmp_path / "split")
    assert [split.size(name) for name in split.splits] == [36, 2, 2]
    assert len({image.name for name in split.splits for image in split.images(name)}) == 40


def test_data_moves_with_its_store_and_says_so_without_it(data, tmp_path):
    moved = shutil.copytree(data, tmp_path / "data")
    with pytest.raises(UserError, match=r"feature store of .* is not at"):
        CaptionFolder(moved).fingerprint()
    shutil.copytree(data.parent / "store", tmp_path / "store")
    assert CaptionFolder(moved).fingerprint() == CaptionFolder(data).fingerprint()


def test_ids_never_merge_or_shift_images(tmp_path):
    (arrays := tmp_path / "arrays").mkdir()
    for name in ("a", "b", "c", "1", "2"):
        np.save(arrays / name, np.ones(3))
    s2sdm("features", arrays, "--out", tmp_path / "store")
    for name in ("a", "b", "c", "1"):
        image = {"id": 2 if name == "1" else 0, "file_name": f"{name}.jpg"}
        caption = {"image_id": image["id"], "caption": name}
        (tmp_path / f"{name}.json").write_text(
            json.dumps({"images": [image], "annotations": [caption]})
        )
    flags = [
        "--features",
        tmp_path / "store",
        "--valid",
        tmp_path / "c.json",
        "--out",
        tmp_path / "out",
    ]
    with pytest.raises(SystemExit, match=r"could be 1.npy or 2.npy"):
        s2sdm("prepare", *flags, "--train", tmp_path / "1.json")
    s2sdm("prepare", *flags, "--train", tmp_path / "a.json", tmp_path / "b.json")
    assert CaptionFolder(tmp_path / "out").all_references("train") == [["a"], ["b"]]
