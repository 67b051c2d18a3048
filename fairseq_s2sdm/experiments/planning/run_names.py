"""Names a run's folder by a hash of all that decides its result, so no other is ever reused."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path

from fairseq.criterions import CRITERION_DATACLASS_REGISTRY

from fairseq_s2sdm.experiments.any_data import Data
from fairseq_s2sdm.experiments.flags import Flags
from fairseq_s2sdm.experiments.runs import FORMAT_VERSION, decoding_flags
from fairseq_s2sdm.matching.flags import DEFAULTS, PRESETS

FILE_FLAG_ENDINGS = ("-model", "-path", "-codes")


class RunNamer:
    def __init__(self, data: Data) -> None:
        self._common = [
            FORMAT_VERSION,
            version("fairseq-s2sdm"),
            decoding_flags(data),
            data.fingerprint(),
        ]
        self._digests: dict[str, str] = {}

    def name(self, method: str, flags: Flags) -> str:
        contents = {name: self._content(name, value) for name, value in flags.items()}
        defaults = repr(CRITERION_DATACLASS_REGISTRY.get(flags["--criterion"], dict)())
        if flags["--criterion"] == "distribution_matching":
            defaults += repr((DEFAULTS, PRESETS))
        identity = json.dumps([*self._common, contents, defaults], sort_keys=True)
        digest = hashlib.sha256(identity.encode()).hexdigest()
        return f"{method}-seed{flags['--seed']}-{digest[:12]}"

    def _content(self, flag: str, value: str | None) -> str | None:
        """A file counts by what it holds, not by where it lies."""
        if not (value and flag.endswith(FILE_FLAG_ENDINGS) and Path(value).is_file()):
            return value
        if value not in self._digests:
            digest = hashlib.sha256()
            with Path(value).open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
            self._digests[value] = digest.hexdigest()
        return self._digests[value]
