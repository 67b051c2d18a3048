"""`s2sdm prepare` in this process, and small corpora to give it."""

import resource
from contextlib import contextmanager

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.demo_corpus import generate
from fairseq_s2sdm.text.folder import DataFolder

PAIRS = generate()["train"][:60]


def write_sides(prefix, pairs, languages=("de", "en"), newline="\n"):
    for column, language in enumerate(languages):
        text = "".join(pair[column] + newline for pair in pairs)
        prefix.with_name(f"{prefix.name}.{language}").write_bytes(text.encode())
    return prefix


def prepare(train, out, *flags, languages=("de", "en")):
    words = ["-s", languages[0], "-t", languages[1], "--train", train, "--out", out, *flags]
    main(["prepare", *map(str, words)])
    return DataFolder.open(out)


def prepare_pairs(folder, pairs, *flags, languages=("de", "en")):
    """The same pairs train and validate, so that none is split off."""
    prefix = write_sides(folder / "text", pairs, languages)
    return prepare(prefix, folder / "data", "--valid", prefix, *flags, languages=languages)


def through_ids(data, split="valid"):
    """The pairs that a perfect model would write, decoded from the binarised files."""
    sides = (
        (data.source_pipeline, data.source_dictionary, data.source_ids(split)),
        (data.target_pipeline, data.target_dictionary, data.target_ids(split)),
    )
    texts = (
        [pipeline.decode(dictionary.string(ids[i])) for i in range(len(ids))]
        for pipeline, dictionary, ids in sides
    )
    return list(zip(*texts, strict=True))


def raw_pairs(data, split):
    return list(zip(data.sources(split), data.references(split), strict=True))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@contextmanager
def full_disk(after_bytes):
    """The system refuses to write any file past this size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (after_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
