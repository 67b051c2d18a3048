import os
import sys
from importlib.metadata import distributions
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithStartupHook(build_py):
    """Puts the .pth file that loads the repairs to fairseq at the top of site-packages."""

    def run(self) -> None:
        super().run()
        # An editable wheel leaves out the build folder, and packs `install_lib` alone.
        installation = self.get_finalized_command("install")
        folder = installation.install_lib if self.editable_mode else self.build_lib
        self.copy_file("compat/fairseq_s2sdm_compat.pth", folder)


def has_a_fairseq_of_its_own() -> bool:
    """Whether the environment that we are built for has any fairseq but PyPI's, as PyPI has it.

    To require fairseq there would damage it. A fork with another name or an older version would be
    overwritten, and conda-forge's would lose its hydra 1.3, because its metadata asks for 1.0.
    uv builds in an environment of its own, so we also look at those that it would install into.
    """
    activated = [Path(folder).parent for folder in os.get_exec_path()[:2]]
    prefixes = [sys.prefix, sys.base_prefix, *activated, Path(os.getenv("PWD", ""), ".venv")]
    for site in (site for each in prefixes for site in Path(each).glob("lib/*/site-packages")):
        versions = {each.name: each.version for each in distributions(path=[str(site)])}
        files = site / "fairseq", site / "fairseq.egg-link"
        is_stock = (versions.get("fairseq"), versions.get("hydra-core")) == ("0.12.2", "1.0.7")
        if ("fairseq" in versions or any(map(Path.exists, files))) and not is_stock:
            return True
    return False


setup(
    name="fairseq-s2sdm",
    version="0.1.0",
    description="Distribution matching for sequence-to-sequence models, as a fairseq plugin",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10",
    packages=[*find_packages(include=["s2sdm*", "fairseq_s2sdm*"]), "fairseq_s2sdm_compat"],
    package_dir={"fairseq_s2sdm_compat": "compat/fairseq_s2sdm_compat"},
    package_data={"": ["*.html", "*.css", "page/*"]},
    cmdclass={"build_py": BuildWithStartupHook},
    install_requires=[
        *([] if has_a_fairseq_of_its_own() else ["fairseq>=0.12.2"]),
        "torch>=1.13",
        "sacrebleu[ko]>=2.3,<3",
        "sacremoses>=0.1,<1",
        "subword-nmt>=0.3.8,<0.4",
        "protobuf>=3.20",  # to edit a sentencepiece model
        "sentencepiece>=0.1.99,<1",
        "fastchrf>=0.2,<1",
        "sentencex>=1,<2",
        "filelock>=3.12",
        "jinja2>=3,<4",
        "langcodes>=3.4,<4",
        "language-data>=1.3,<2",
        "joblib>=1.2,<2",
        "matplotlib>=3.7,<4",
        "numpy>=1.21.3",  # the first with wheels for Python 3.10
        "openpyxl>=3.1,<4",
        "pillow>=9.1",
        "psutil>=5.8",
        "pyyaml>=5.1",
        "rapidfuzz>=3.8,<5",
        "regex>=2022.1.18",
        "rjieba>=0.1.13,<1",
        "scipy>=1.9",
        "tabulate>=0.8.9,<1",
        "tqdm>=4.60,<5",
    ],
    extras_require={
        "captioning": ["transformers>=4.40,<6"],
        "ctranslate2": ["ctranslate2>=4,<5"],
        "pretrained": ["transformers>=5.27,<6", "peft>=0.22,<1"],
        "serve": ["flask>=3.1,<4", "waitress>=3.0.1,<4", "python-docx>=1.1,<2"],
        "meteor": ["pycocoevalcap>=1.2,<2"],
    },
    entry_points={"console_scripts": ["s2sdm = fairseq_s2sdm_compat.launcher:main"]},
)
