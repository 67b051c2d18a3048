"""Repairs fairseq 0.12.2 as it is imported, so that its stock commands run on today's Python.

fairseq is imported before `--user-dir` is read, so a .pth file calls `install` when Python
starts. That only adds a finder, which waits for fairseq; keep this module free of other imports.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow down every Python process
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

OFF_SWITCH = "S2SDM_NO_COMPAT"
COMMANDS = ("train", "hydra_train", "generate", "interactive")
REPAIRED = ("fairseq", *(f"fairseq_cli.{command}" for command in COMMANDS))


class RepairingFinder:
    """Lets the other finders locate fairseq, then runs its import with the repairs."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in REPAIRED:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec is not None and spec.loader is not None:
            from fairseq_s2sdm_compat.repairs import with_repairs

            spec.loader.exec_module = with_repairs(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
        return spec


def install() -> None:
    switched_off = os.environ.get(OFF_SWITCH, "") not in ("", "0")
    if not switched_off and not any(isinstance(f, RepairingFinder) for f in sys.meta_path):
        sys.meta_path.insert(0, RepairingFinder())
