import pytest
from filelock import FileLock

from fairseq_s2sdm.cli.main import main
from fairseq_s2sdm.text.demo_corpus import write_corpus
from tests.training import real_comparison


@pytest.fixture(scope="session")
def built_once(tmp_path_factory, worker_id):
    """Returns the folder that `build` fills, which all of pytest's workers share."""
    base = tmp_path_factory.getbasetemp()
    root = base if worker_id == "master" else base.parent

    def folder_of(build):
        folder = root / build.__name__
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                folder.mkdir()
                build(folder)
                (folder / "built").touch()
        assert (folder / "built").exists(), f"{build.__name__} failed in another test"
        return folder

    return folder_of


def prepare_demo_corpus(folder):
    write_corpus(folder / "raw")
    splits = [f"--{split}={folder / 'raw' / split}" for split in ("train", "valid", "test")]
    main(["prepare", "--source-lang=de", "--target-lang=en", f"--out={folder / 'data'}", *splits])


@pytest.fixture(scope="session")
def prepared(built_once):
    return built_once(prepare_demo_corpus) / "data"


@pytest.fixture(scope="session")
def plain(built_once):
    """Raw text, a sentencepiece model, and the data-bin that `fairseq-preprocess` made of them."""
    return built_once(real_comparison.preprocess_with_stock_tools)


@pytest.fixture(scope="session")
def compared(built_once, plain):
    def kill_and_resume(folder):
        real_comparison.kill_and_resume(plain, folder)

    return built_once(kill_and_resume)
