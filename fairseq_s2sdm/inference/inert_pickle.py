"""A `pickle_module` for `torch.load` that builds only the types of a fairseq checkpoint.

Before torch 2.6 fairseq loads whatever a file names, and the `weights_only` of torch 1.13 cannot
even read a float.
"""

import pickle
import re
from typing import IO, Any

INERT = re.compile(
    r"argparse\.Namespace|collections\.OrderedDict|_codecs\.encode"
    r"|torch\.(Size|[A-Za-z0-9]+Storage|_utils\._rebuild_(tensor_v2|parameter))"
    r"|numpy\.(ndarray|dtype|_?core\.multiarray\.(_reconstruct|scalar))"
    r"|fairseq\.meters\.(Average|Time|Stopwatch)Meter"
)


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not INERT.fullmatch(f"{module}.{name}"):
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name} is not allowed")
        return super().find_class(module, name)


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
