"""Thresholds of preparing, fitting and measuring, each with its reason. Gains are in nats.

Others stand in the modules that use them. Those that choose between candidates are the Judge's.
"""

from __future__ import annotations

# Preparation

LEAST_ROW_SCALE = 0.17
"""The spread of the rows' log-scales from which they are divided out. It is a t with about 18 degrees."""

# Sizes

NOISE_EDGE = 2.5
"""Tracy-Widom units by which a factor must pass the largest singular value of noise: one false in 200."""

LEAST_FACTOR = 1.3
"""A factor's variance over the noise's. With many rows, less would be significant, yet predict nothing."""

NEAR_DETECTION, DETECTION_SIDE = 2.0, 50
"""A table this long both ways is near detection if no component has this many times noise's top variance.
Groups there show no dips and have hidden directions, and no shape is clear enough to be tiled."""

LOW_SNR = 7.0
"""Up to this many times, the leading components show, but those of the same groups may still lie hidden."""

SOME_HIDDEN = 1.0
"""Standard errors by which groups cut from the visible components must tell about the rest of the table."""

WEAK_CLUSTER_SHARE = 0.02
"""The share of the gain that each weak cluster must add. Starts of one size differ by as much."""

NEAR_THE_EDGE = 0.93
"""A further factor of typed cells is tried from this share of the noise's edge, as their residuals dim it."""

FACTOR_SHARE = 0.005
"""The share of the gain so far that a further factor of typed cells must add. No link is exactly right."""

FEW_CLUSTERS, PARSIMONY = 20, 0.008
"""Past a few clusters, each must add this share to the evidence. Any smooth cloud can be tiled with ever
more clusters for ever smaller gains, and nobody can use those."""

ORDER_EVIDENCE = 6.0
"""What a chain must gain over white noise on its own rows. Its two parameters gain less by chance."""

NARROW = 24
"""An axis shorter than this is not held out, which would destroy the evidence for the other. Groups may
differ in all of so few dimensions, so none is written off as noise."""

# Time

HINT_OF_ORDER, SPELLS = 3.0, 4.0
"""Standard errors of autocorrelation from which regimes are looked for at all, and, where it is that of the
rows' variance, from which it is put down to time."""

FALSE_ORDER = 0.002
"""How often a dated table of independent rows may be forecast as a series, although its pick has no chain."""

SHORTEST_REGIME, MOST_REGIMES = 3, 16
"""Regimes last this many rows on average. Briefer states are clusters in a designed order, and any more than
the last tile a drift."""

PERIOD_EVIDENCE, FEWEST_CYCLES = 5.5, 3
"""The nats by which a period's spectral lines must surprise, beyond the log of the number of places where
they were looked for; and how often it must have come round. About one walk in 300 passes."""

FEWEST_SWINGS = 5
"""How often a plain wave must have come round, unless the calendar suggests its length."""

SAME_SHAPE = 0.6
"""The share of a seasonal shape that the two halves of a series must have in common."""

# Comparing two structures

SMALLEST_GAIN = 0.005
"""For each row or column. Two fits of one model differ by this much, however many rows confirm it."""

CLIPPED_SHARE = 0.03
"""The largest differences are cut back to the next largest, so that a few odd rows decide nothing."""

HEDGE = 1e-3
"""The share of ``G`` in every density, which caps what one row can cost."""

# The search

LIKELY, POSSIBLE = 0.15, 0.02
"""Moves this probable are tried first; then, only if none of them helps, those that are merely possible.
A rule that the guider does not know counts as likely."""

TOO_SMALL_FOR_LONG_SHOTS = 100
"""So few rows and columns cannot prove a second production that the guider finds unlikely."""

BEYOND_THE_PATH = 0.9
"""Groups of a narrow table's rows are fitted from this probability on, whatever the model path shows."""

BEYOND_A_LOOK = 0.6
"""A rule that stands alone is fitted from this probability on, whatever a quick look at the rows shows."""

LOOSE = 0.4
"""Groups whose inner noise shows in this share of their factor's directions cannot do without it. That of
a few groups that were missed shows in only a few."""

SEEMS_ORDERED = 0.3
"""Past this probability of a chain the guider also looks at shuffled rows, as sorting hides the rest."""

HOPELESS, BEHIND_A_SIMPLER = 3.5, 1.5
"""Standard errors behind the leader, or behind a simpler pick, at which a candidate gets no more folds.
A longer structure must come out clearly ahead, so falling behind at all is nearly fatal."""

CLOSE_CALL = 1.5
"""Standard errors by which the folds that are left must be able to overturn the lead, to be scored."""

TRIAL_WORK = 2e9
"""The multiplications in a sweep over a fold with gaps: 46 factors in the largest sample, 110 in 200 x 200.
Structures differ in their strong factors, and the rest would cost minutes. The final fit allows more."""
BEAM = 3
CLOSE_SECOND, BELIEVED_SECOND = 0.93, 0.6
"""A runner-up goes on with this share of the pick's gain; or with the second, if there is other hope."""

# The model check

NO_NOISE, ABSORBED = 5e-4, 0.1
"""The share of the variance under which a fit explains 100.0%, and the least share of its own noise that it
must leave in the residuals."""

PATTERN_RATIO, NOTICEABLE_CORRELATION = 1.3, 0.15
"""How many times as strong as in simulated data a pattern in the residuals must be, and how alike their
neighbours, to earn a warning. In a large table far less would be significant, and of no consequence."""

# Main factors

SALIENT = 0.3
"""The customary loading from which a column is said to go with a factor."""

# Fills and new rows

ENOUGH_TO_SHOW_A_FLOOR = 20
"""A column with fewer values may lack a negative one by luck."""

# Odd rows and cells

OUTLYING = 2.75
"""The normal score past which a row is left out of the fit of what is usual."""

MOST_OUTLYING, SMALL_GROUP = 0.2, 0.35
"""Clusters are clumps of odd rows if together they hold at most the first share of the rows, and each has
less than the second share of the largest cluster's."""

HANDFUL = 2.0
"""Times the root of the rows. A cluster of fewer is a clump too, if it lies far from all the other rows."""

CLUMP_SURPRISE = 3.0
"""What puts the rows of such a clump above every usual row, yet below those that are like no other."""
