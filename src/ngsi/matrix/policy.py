"""The thresholds that decide an answer, each with its reason. Gains are in nats."""

from __future__ import annotations

# Preparation

LEAST_ROW_SCALE = 0.17
"""The spread of the rows' log-scales from which they are divided out. It is a t with about 18 degrees."""

ORDER_LEFT, MOST_ORDER_LEFT = 0.45, 0.2
"""Sorting explains the order if it leaves at most this share, and this much, of the neighbours' correlation.
Real records keep a little, from the batches in which they were made. A named group needs only the share."""

BLOCKS_APART, ABRUPT = 1.3, 0.8
"""Runs of rows are stored groups if their means lie this many standard deviations apart, and this share of
the difference comes at once. A drift reaches about half."""

# Sizes

NOISE_EDGE = 2.5
"""Tracy-Widom units by which a factor must pass the largest singular value of noise: one false in 200."""

LEAST_FACTOR = 1.3
"""A factor's variance over the noise's. With many rows, less would be significant, yet predict nothing."""

FACTOR_SHARE = 0.005
"""The share of the gain so far that a further factor of typed cells must add. No link is exactly right."""

FEW_CLUSTERS, PARSIMONY = 20, 0.008
"""Past a few clusters, each must add this share to the evidence. Any smooth cloud can be tiled with ever
more clusters for ever smaller gains, and nobody can use those."""

ENOUGH_OF_THE_GAIN = 0.8
"""Very many clusters give way to fewer that keep this share of the gain over ``G``."""

ORDER_EVIDENCE = 6.0
"""What a chain must gain over white noise on its own training data. Its two parameters gain less by luck."""

NARROW = 24
"""An axis shorter than this is not held out, which would destroy the evidence for the other. Groups may
differ in all of so few dimensions, so none is written off as noise."""

# Time

HINT_OF_ORDER, SPELLS = 3.0, 4.0
"""Standard errors of autocorrelation from which regimes are looked for at all, and, where it is that of the
rows' loudness, from which it is put down to time."""

SHORTEST_REGIME, VISITS, MOST_REGIMES = 3, 1.5, 16
"""Regimes last this many rows on average, and come this many times each. Briefer states are clusters in a
designed order, and those that come once are clusters in a sorted one. Any more than the last tile a drift."""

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

CLEAR, CLEAR_AMONG_EQUALS = 3.0, 2.0
"""Standard errors by which a structure must lead. One that claims more needs the first, which allows for the
dozens of candidates in a search. Both are calibrated on noise and on planted structures."""

REFIT_LUCK = 30.0
"""The total gain that sweeping again under a nested prior can bring by merely shrinking a little better."""

SITE_LUCK = 0.012
"""The share of the gain over ``G`` that further sweeps can bring where a likelihood is approximated."""

RESTART_LUCK = 0.02
"""The share of the gain over ``G`` by which fits of one model from different starts can differ."""

TRACED_SHARE = 0.7
"""A pick that keeps this share of its gain when each column is shuffled alone only traces histograms."""

TWO_HUMPS = 0.8
"""The share of a column's variance that one cut must explain for it to hold groups. A flat one gives 0.75."""

# The search

LIKELY, POSSIBLE = 0.15, 0.02
"""Moves this probable are tried first; then, only if none of them helps, those that are merely possible.
A rule that the guider does not know counts as likely."""

SEEMS_ORDERED = 0.3
"""Past this probability of a chain the guider also looks at shuffled rows, as sorting hides the rest."""

HOPELESS, BEHIND_A_SIMPLER = 3.5, 1.5
"""Standard errors behind the leader, or behind a simpler pick, at which a candidate gets no more folds.
A longer structure must come out clearly ahead, so falling behind at all is nearly fatal."""

BEAM = 3
CLOSE_SECOND, BELIEVED_SECOND = 0.93, 0.6
"""A runner-up goes on with this share of the pick's gain; or with the second, if there is other hope."""

# The verdict

STRONG, FAIR = 5.0, 2.0
"""Standard errors over the closest rival. They only choose the wording."""
