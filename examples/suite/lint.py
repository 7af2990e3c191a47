"""A check of your own, run by the `lint` stage: any program that exits with 0 if all is well."""

import sys
from pathlib import Path

if "weights = {" not in Path(sys.argv[1]).read_text():
    sys.exit(f"{sys.argv[1]} holds no weights")
