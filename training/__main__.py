"""Rebuild the bundled models from the corpus: python -m training [default] [gmm] [prosody]"""

import sys

from fpcore.core.options import DetectorType
from fpcore.models.registry import RESERVED_NAMES
from training import bundle

if __name__ == "__main__":
    for name in sys.argv[1:] or RESERVED_NAMES:
        if name == "default":
            bundle.write_mel_bank()
            bundle.write_default_model()
        else:
            bundle.write_classical_model(DetectorType(name))
