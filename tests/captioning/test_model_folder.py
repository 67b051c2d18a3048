"""A captioner as it is shared: what it gives away, and what it may do to whoever opens it."""

import json
import os
import shutil

import pytest
import torch

from fairseq_s2sdm import Captioner, UserError
from fairseq_s2sdm.translating.checkpoint_file import copy_weights
from tests import toy
from tests.captioning import scenes


def prepared(folder, backbone):
    store, data = (folder / f"{backbone.name[0]}-{kind}" for kind in ("store", "data"))
    flags = ["--backbone", backbone, "--image-size", 32, "--grid", 2]
    scenes.s2sdm("features", folder / "photos", "--out", store, *flags)
    scenes.s2sdm("prepare", "--features", store, "--captions", folder / "all.json", "--out", data)
    return data


@pytest.mark.slow
def test_it_carries_its_backbone_and_no_path_to_it(tmp_path, backbone):
    scenes.write_photos(tmp_path / "photos", scenes.write_karpathy(tmp_path / "all.json", 18, 2))
    photos = sorted((tmp_path / "photos/val2014").iterdir())[:9]
    private = shutil.copytree(backbone, tmp_path / "private-network")
    config = json.loads((private / "config.json").read_text())
    (private / "config.json").write_text(json.dumps(config | {"_name_or_path": str(private)}))
    (private / "notes.txt").write_text(str(private))
    data = prepared(tmp_path, private)
    toy.train(data, f"{toy.MLE} --max-update 20 --disable-validation", tmp_path, "att2in2")
    expected = Captioner(tmp_path / "checkpoint_last.pt").caption(photos)

    (model := tmp_path / "model").mkdir()
    copy_weights(tmp_path / "checkpoint_last.pt", model)
    moved = private.rename(tmp_path / "moved")
    for file in (file for file in model.rglob("*") if file.is_file()):
        assert b"private-network" not in file.read_bytes(), file.name
        assert tmp_path.name.encode() not in file.read_bytes(), file.name
    assert Captioner(model, data).caption(photos) == expected
    with pytest.raises(UserError, match="trained on --backbone"):
        Captioner(model, prepared(tmp_path, moved))

    shutil.rmtree(model / "backbone")
    with pytest.raises(UserError, match="name its folder with --backbone"):
        Captioner(model).caption(photos)
    assert Captioner(model, backbone=str(moved)).caption(photos) == expected


def test_it_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    torch.save({"model": {}, "cfg": {}, "task_state": MakesAFolder()}, tmp_path / "model.pt")
    with pytest.raises(UserError, match="could run code"):
        Captioner(tmp_path / "model.pt")
    assert not (tmp_path / "marker").exists()
