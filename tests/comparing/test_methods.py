import pytest

from fairseq_s2sdm import UserError
from fairseq_s2sdm.comparing.method_file import read_method_file

CLEAN = """\
version: 1
methods:
  gentle:
    base: dm
    dm-source-edit-rate: [0.05, 0.10]
    lr: [1e-3, 5e-4]
    share-all-embeddings: true
"""


def read(tmp_path, content):
    (file := tmp_path / "methods.yaml").write_bytes(content)
    return read_method_file(file)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("methods", "Methods").replace("base: dm", "Base: DM").replace("true", "TRUE"),
        CLEAN.replace("dm-source-edit-rate", "dm_source_edit_rate").replace("lr", "--lr"),
    ],
)
def test_a_grid_is_every_combination_however_the_file_was_saved(tmp_path, text):
    (method,) = read(tmp_path, text.encode())
    assert (method.name, method.flags["--criterion"]) == ("gentle", "distribution_matching")
    assert method.grid == [
        {"--dm-source-edit-rate": rate, "--lr": lr, "--share-all-embeddings": None}
        for rate in ("0.05", "0.10")
        for lr in ("1e-3", "5e-4")
    ]


POOLED = """\
methods:
  tuned:
    - {base: rdrop, dropout: [0.1, 0.2], rdrop-alpha: 2}
    - {rdrop-alpha: [2, 5], dropout: 0.1}
"""


def test_a_list_of_grids_has_each_of_their_points_once(tmp_path):
    (method,) = read(tmp_path, POOLED.encode())
    assert method.flags == {"--criterion": "rdrop"}
    assert method.grid == [
        {"--dropout": dropout, "--rdrop-alpha": alpha}
        for dropout, alpha in (("0.1", "2"), ("0.2", "2"), ("0.1", "5"))
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "expected `methods:`"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("version: 1", "version: 2").encode(), "version 2"),
        (CLEAN.replace("base: dm", "lr: 1").encode(), "line 6 repeats 'lr'"),
        (CLEAN.replace("base: dm", "base: dn").encode(), "needs a `base:`"),
        (CLEAN.replace("gentle", "../up").encode(), "letters, digits"),
        (CLEAN.replace("gentle", "mle").encode(), "built-in method"),
        (CLEAN.replace("0.10]", "0.10").encode(), "not valid YAML"),
        (CLEAN.replace("true", "").encode(), "must be a value"),
        (POOLED.replace("{rdrop", "{base: dm, rdrop").encode(), "more than one `base:`"),
        (POOLED.encode() + b"    - 0.3", "must hold lines"),
        (b"#" * 100_001, "the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)
