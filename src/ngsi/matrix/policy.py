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

ORDER_IN_BLOCKS = 0.12
"""The share of the order that stored groups may leave, along the directions that part them. Real tables leave
under 0.08, and recurring regimes that were cut into a few runs leave far more."""

STORAGE_SHARE, PLAIN_SERIES = 0.5, 0.75
"""Undated rows of named measurements are a series only if a chain brings this share of the gain, or if
neighbours correlate this much along the leading component. Tables kept by region or by batch reach less."""

# Sizes

NOISE_EDGE = 2.5
"""Tracy-Widom units by which a factor must pass the largest singular value of noise: one false in 200."""

LEAST_FACTOR = 1.3
"""A factor's variance over the noise's. With many rows, less would be significant, yet predict nothing."""

FAINT, FAINT_SIDE = 2.0, 50
"""A table this long both ways is faint if no component has this many times the variance that noise reaches.
Groups there show no valleys and have hidden directions, and no shape is clear enough to be tiled."""

BLURRED = 7.0
"""Up to this many times, the leading components show, but those of the same groups may still lie hidden."""

SOME_HIDDEN = 1.0
"""Standard errors by which groups cut from the visible components must tell about the rest of the table."""

FAINT_SHARE = 0.02
"""The share of the gain that each faint cluster must add. Starts of one size differ by as much."""

NEAR_THE_EDGE = 0.93
"""A further factor of typed cells is tried from this share of the noise's edge, as their residuals dim it."""

FACTOR_SHARE = 0.005
"""The share of the gain so far that a further factor of typed cells must add. No link is exactly right."""

FEW_CLUSTERS, PARSIMONY = 20, 0.008
"""Past a few clusters, each must add this share to the evidence. Any smooth cloud can be tiled with ever
more clusters for ever smaller gains, and nobody can use those."""

ENOUGH_OF_THE_GAIN = 0.8
"""Very many clusters give way to fewer that keep this share of what they explain."""

ORDER_EVIDENCE = 6.0
"""What a chain must gain over white noise on its own training data. Its two parameters gain less by luck."""

NARROW = 24
"""An axis shorter than this is not held out, which would destroy the evidence for the other. Groups may
differ in all of so few dimensions, so none is written off as noise."""

# Time

HINT_OF_ORDER, SPELLS = 3.0, 4.0
"""Standard errors of autocorrelation from which regimes are looked for at all, and, where it is that of the
rows' loudness, from which it is put down to time."""

FALSE_ORDER = 0.002
"""How often a dated table of independent rows may be forecast as a series, although its pick has no chain."""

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

TILING_LUCK = 0.08
"""The same, where round clusters tile the groups of a narrow table. Each fold tiles them differently."""

TRACED_SHARE = 0.7
"""A pick that keeps this share of its gain when each column is shuffled alone only traces histograms."""

TWO_HUMPS = 0.8
"""The share of a column's variance that one cut must explain for it to hold groups. A flat one gives 0.75."""

# Groups that stand apart

COMPONENT_SHARE = 0.05
"""The share of a mixture's whole gain that a component must add. Smaller ones mend the shapes of others."""

MIXTURE_EVIDENCE = 12.0
"""What a mixture must gain over one cluster. Among few rows, some line shows two humps by luck."""

VALLEY, DEEP_VALLEY, CHASM = 0.75, 0.5, 0.3
"""The density between two groups, over the lower peak. Two equal Gaussians that lie 3, 3.5 and 4.2 standard
deviations apart give these. The first parts groups of any shape. The second is asked of the search's own
round clusters, which were cut where points happen to be few. Nothing continuous crosses the third."""

FAINT_VALLEY = 0.85
"""The same between clusters that noise blurs, where a wide table has a direction for each."""

SOME_VALLEY, SURE_VALLEY = 1.5, 3.0
"""Standard errors. A table holds groups only if one valley is sure; then less is asked of the others."""

GROUPS_OF_THE_GAIN = 0.7
"""What groups with no chasm must keep of a mixture's gain. A curve is thin in places too, but most of the
gain there comes from following it."""

SHEET_DIMENSIONS = 3.5
"""Rows with fewer dimensions than this lie on a sheet. With more, a few hundred rows are too sparse
for near neighbours to tell a gap from a join."""

LINE_GROWTH = 2.8
"""Each doubling of the neighbours adds this many times as much to their squared distance as the one before.
On a line it is 4, and on a plane 2."""

PAIRS_ACROSS_A_LINE, PAIRS_ACROSS_A_SHEET = 0.25, 1.0
"""The pairs of mutual neighbours that join two groups on a sheet, for each neighbour counted. A cut
through a line parts about 1 and through a sheet about 2; groups six deviations apart share 0.1 and 0.3."""

VAST_GAIN, GAP = 2.0, 0.1
"""Groups that gain this much for each row lie so far apart that some valley is nearly empty. Without one,
the gain comes from following a thin curve, whose bends make shallower valleys of their own."""

MANY_GROUPS = 8
"""More clusters than this are small, so cohesion replaces valleys, unless they are latent classes."""

COHESIVE, SOME_COHESION, SPACED = 0.85, 0.6, 0.45
"""The share of a cluster's nearest neighbours that are its own. A tile of a curve holds 3/4 and some luck,
and lies far nearer to the next tile than to the median one. A cluster that lies at least ``SPACED`` as far
has neighbours on many sides, where a tile would hold little over half, so the second share is enough."""

MOSTLY = 0.85
"""The share of a fit's clusters or features that must stand apart. Of many, one or two are close by luck."""

GROUPS_A_DIRECTION, TILES_A_DIRECTION = 1.2, 2.0
"""Real groups bring about a direction each, though noise may hide a few. A tiling needs several for each."""

FEW_PATTERNS = 0.93
"""With this share of the rows in one more pattern than there are features, the patterns are clusters."""

CRISP, CRISP_CLASS = 0.9, 0.8
"""How sure of their latent classes rows must be on average, overall and in each class, as is customary.
Answers on a few levels have no valleys to show."""

CLASSES_OF_THE_GAIN = 0.95
"""What crisp classes must keep of the factors' gain to be preferred. Slices of a factor keep less."""

# The search

LIKELY, POSSIBLE = 0.15, 0.02
"""Moves this probable are tried first; then, only if none of them helps, those that are merely possible.
A rule that the guider does not know counts as likely."""

LOOSE = 0.4
"""Groups whose inner noise shows in this share of their factor's directions cannot do without it. That of
a few groups that were missed shows in only a few."""

SEEMS_ORDERED = 0.3
"""Past this probability of a chain the guider also looks at shuffled rows, as sorting hides the rest."""

HOPELESS, BEHIND_A_SIMPLER = 3.5, 1.5
"""Standard errors behind the leader, or behind a simpler pick, at which a candidate gets no more folds.
A longer structure must come out clearly ahead, so falling behind at all is nearly fatal."""

TRIAL_WORK = 2e9
"""The multiplications in a sweep over a fold with gaps: 46 factors in the largest sample, 110 in 200 x 200.
Structures differ in their strong factors, and the rest would cost minutes. The final fit allows more."""
BEAM = 3
CLOSE_SECOND, BELIEVED_SECOND = 0.93, 0.6
"""A runner-up goes on with this share of the pick's gain; or with the second, if there is other hope."""

# The verdict

STRONG, FAIR = 5.0, 2.0
"""Standard errors over the closest rival. They only choose the wording."""

SAFE_SHARE, CATCHING_UP = 0.03, 1.0
"""Strong evidence also needs a lead of this share of the gain over ``G``, which is more than the luck of a
start, and no more elaborate rival ahead by this many standard errors, which another seed could let win."""

WITHIN_REACH = 0.06
"""Nor may two standard errors put such a rival ahead by this share of the gain: other folds could well."""

RECOUNTS, RECOUNTED_SHARE = 3, 0.9
"""Strong evidence for clusters needs the same count in so many more fits, each to this share of the rows."""

FEWEST_LINES, PLAIN_CORRELATION = 30, 0.4
"""A table is too small to judge if it has fewer rows, and fewer columns, to hold out; or if a factor that
gave every pair of columns this correlation would go unnoticed."""

STABLE_SHARE = 2 / 3
"""A pick that fewer of the seeds agree on is called unstable."""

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

ABOVE_SHUFFLED = 1.65
"""Standard deviations by which an eigenvalue must pass those of shuffled columns: their 95% quantile."""

CLIFF, MAIN_SHARE = 1.8, 0.03
"""An eigenvalue below that line is still a main one if it is this many times the next, which those of noise
and of weak factors never are, and holds this share of the variance so far."""

# Fills and new rows

ENOUGH_TO_SHOW_A_FLOOR = 20
"""A column with fewer values may lack a negative one by luck."""

# Odd rows and cells

OUTLYING, ODD_CELL = 2.75, 3.5
"""Normal scores past which a row is left out of the reference, and a cell out of its row's predictions."""

MOST_OUTLYING, SMALL_GROUP = 0.2, 0.35
"""Clusters are clumps of odd rows if together they hold at most the first share of the rows, and each has
less than the second share of the largest cluster's."""

CLUMP_SURPRISE = 3.0
"""What puts the rows of such a clump above every usual row, yet below those that are like no other."""
