"""A translator for those who did not train it: documents, a page, and corrections that stick."""

import importlib
from types import ModuleType

from s2sdm.errors import UserError


def extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UserError(f'this needs {name}: in the clone, pip install ".[serve]"') from None
