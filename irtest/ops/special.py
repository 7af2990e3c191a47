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
        # Importing SciPy adds a warnings filter. Remove it, to leave the user's filters alone.
        filters: Any = warnings.filters
        filters[:] = [item for item in filters if item[2] is not functions.SpecialFunctionWarning]
    return functions
