"""Legal rewrites: each keeps the function, up to rounding, on inputs of any magnitude.

None adds an intermediate that overflows or cancels much sooner than the original does, and none
changes where NaN goes, since a later comparison could turn that into a finite difference.
"""

from benchmarks.mutation.rewrites import algebra, fusion, guards, lookups, masks, spelling
from benchmarks.mutation.rule import collect

REWRITES = collect(masks, lookups, guards, algebra, fusion, spelling)
