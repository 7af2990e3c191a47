"""How much a comparison spends. Size decides this and where to cut, and never which checks exist.

Work is counted, in units of about a microsecond, so that a verdict never depends on the clock.
"""

from __future__ import annotations

from attrs import frozen


@frozen
class Budget:
    """Trials go on until the plan ends, or until both the work and the least number are reached."""

    work: float
    least: int


@frozen
class Budgets:
    cheap_run: float = 6_500
    """Up to this cost of the differing ops, whole-graph trials are jittered, not skimmed."""
    heavy_run: float = 60_000
    """Past this cost of one run, regions are tried first, and may be all that it takes."""
    probe_bytes: int = 1 << 28
    """What that one run holds ahead of the region in hand, and as much behind it."""
    cheap_graph: Budget = Budget(1_500_000, 24)
    costly_graph: Budget = Budget(2_500_000, 9)
    uncut_graph: Budget = Budget(4_000_000, 5)
    """For a black box or the user's own tolerance, where there are no regions."""
    after_folds: Budget = Budget(6_000, 2)
    region: Budget = Budget(400_000, 16)
    region_with_weights: Budget = Budget(40_000, 12)
    widenings: tuple[int, ...] = (1, 3, 8)
    """By how many ops a region that differs on free inputs is moved back towards the real ones."""
    extensions: int = 3
    """How many later pairs of values may still clear a pair that differs."""
    solving: float = 600_000
    """For the lines along which one threshold is sought."""
    climbing: float = 1_500_000
    pushing: float = 300_000
    aiming: float = 20_000_000
    """For all the obligations of one scope."""
    lifting: Budget = Budget(8_000_000, 8)
    """For the drawn trials that may bring a real input to one suspect."""
    lifted: int = 6
    """How many suspects real inputs are sought for."""
    largest_trial: int = 600_000_000
    """The elements of one run at sizes that an obligation asks for."""
    largest_step: int = 1_500_000_000
    """Those of one decode step, where most values are only views of the cache."""
    largest_inputs: int = 75_000_000
    """Those of its inputs, which take more memory to draw than a value takes to compute."""
    past_tiles: int = 60_000_000
    """Those of a run that takes one size of a black box past the tiles of its kernels."""
    two_probes: int = 100_000_000
    """A probe holds every value of a run at once, so past this many elements one has to do."""
    ordinary_input: Budget = Budget(4_000_000, 8)
    ordinary_witness: Budget = Budget(1_000_000, 3)
    running_witness: Budget = Budget(100_000, 3)
    shrinking: float = 300_000
    judging_again: float = 5_000_000
    """A better witness has to be judged anew, which is not worth more than this."""
    gradients: Budget = Budget(3_000_000, 4)


DEFAULT = Budgets()
