"""SciPy's special functions, imported when a graph first needs one."""

from __future__ import annotations

import sys
import warnings
from functools import cache
from typing import Any


@cache
def special() -> Any:
    is_ours = "scipy.special" not in sys.modules
    from scipy import special as functions

    if is_ours:
        # The import adds a filter, and the filters are the user's.
        filters: Any = warnings.filters
        filters[:] = [
            entry for entry in filters if entry[2] is not functions.SpecialFunctionWarning
        ]
    return functions
