import pickle
import shutil

import numpy as np
import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.captioning.store import FeatureStore, appending
from tests.captioning.scenes import s2sdm, write_features


def test_a_store_cut_off_in_mid_write_resumes_to_the_same_bytes(tmp_path, capsys):
    write_features(tmp_path / "arrays", 40)
    s2sdm("features", tmp_path / "arrays", "--out", whole := tmp_path / "whole")
    cut = shutil.copytree(whole, tmp_path / "cut")
    index = (cut / "index.jsonl").read_bytes().splitlines(keepends=True)
    (cut / "index.jsonl").write_bytes(b"".join(index[:16]) + index[16][:5])
    s2sdm("features", tmp_path / "arrays", "--out", cut)
    assert "16 of 40 images are in the store already" in capsys.readouterr().err
    assert all(file.read_bytes() == (cut / file.name).read_bytes() for file in whole.iterdir())

    with appending(cut), pytest.raises(SystemExit, match="another process is writing"):
        s2sdm("features", tmp_path / "arrays", "--out", cut)
    (cut / "features.f16").write_bytes(b"short")
    with pytest.raises(UserError, match="shorter than its index"):
        FeatureStore(cut)


def test_a_store_far_larger_than_memory_is_read_in_place(tmp_path):
    write_features(tmp_path / "arrays", 1)
    s2sdm("features", tmp_path / "arrays", "--out", path := tmp_path / "store")
    regions = 200 * 10**9 // 16
    (path / "index.jsonl").write_text(f'["bulk", {regions - 3}, 0]\n["last", 3, 0]\n')
    with (path / "features.f16").open("r+b") as sparse:
        sparse.seek((regions - 3) * 16)
        sparse.write(np.full((3, 8), 7, "<f2").tobytes())
    store = FeatureStore(path)
    assert store["last"].tolist() == [[7] * 8] * 3
    assert len(pickle.dumps(store)) < 2000
    (path / "features.f16").unlink()
