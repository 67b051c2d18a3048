"""Imports point one way."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Lowest first.
LAYERS = [
    *("files", "pages", "text", "metrics", "models", "speed", "recipe", "plugin", "rivals"),
    *("captioning", "translating", "training", "comparing", "colleagues", "cli"),
]
KIN_OF_TORCH = {"torch", "numpy", "regex", "rapidfuzz"}


def imported_by(file, package="fairseq_s2sdm."):
    """Full names of what the file takes from a package, in functions too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name for name in names if name.startswith(package))


def layer_of(name):
    own = [layer for layer in LAYERS if f"{name}.".startswith(f"fairseq_s2sdm.{layer}.")]
    assert own, f"{name} belongs to no layer"
    return LAYERS.index(max(own, key=len))


def test_no_module_imports_from_a_higher_layer():
    files = set(ROOT.glob("fairseq_s2sdm/**/*.py")) - {ROOT / "fairseq_s2sdm/__init__.py"}
    modules = {".".join(file.relative_to(ROOT).with_suffix("").parts): file for file in files}
    imports = [(module, name) for module, file in modules.items() for name in imported_by(file)]
    assert imports
    assert [(module, name) for module, name in imports if layer_of(name) > layer_of(module)] == []


def test_the_repairs_to_fairseq_need_nothing_of_the_package():
    importing = [file.name for file in ROOT.glob("compat/*/*.py") if any(imported_by(file))]
    assert importing == ["launcher.py"]


def test_the_method_imports_only_torch_and_its_kin():
    files = set(ROOT.glob("s2sdm/**/*.py")) - {ROOT / "s2sdm/hf.py"}
    packages = {name.partition(".")[0] for file in files for name in imported_by(file, "")}
    assert packages - sys.stdlib_module_names == {"s2sdm", *KIN_OF_TORCH}
    adapter = {name.partition(".")[0] for name in imported_by(ROOT / "s2sdm/hf.py", "")}
    assert adapter - sys.stdlib_module_names == {"s2sdm", "torch", "transformers"}
