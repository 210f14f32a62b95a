"""The columns that say how a survey's sample was drawn: its weights, strata and sampling units."""

import re
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_WEIGHT = r"(weight|we?gh?t|wt)s?"
# Names that say so outright. The short ones are those of the ESS, GSS, IPUMS, NHANES, BRFSS and PISA.
_SURE = re.compile(
    rf"(sampling|survey|svy|design|poststrat(ification)?|raked|raking){_WEIGHT}|primarysamplingunit"
    r"|pspwght|anweight|wtss(all|nr|ps|nrps)?|vpsu|vstrat|perwt|hhwt|asecwth?|wtfinl|fnlwgt|p?wgtp\d*"
    r"|wt(int|mec)(\dyr|prp)|sdmvpsu|sdmvstra|llcpwt|ststr|wfstuwt|wfsturwt\d+"
)
# Names that measurements have too: a sample has a mass, dweight may be dry weight, and psu is salinity.
_MAYBE_WEIGHT = re.compile(
    rf"(d|p|samp|sample|person|hh|household|pop|population|final){_WEIGHT}|pw|repwtp?\d+"
)
_MAYBE_PLAIN_WEIGHT = re.compile(_WEIGHT)
_MAYBE_STRATUM, _MAYBE_UNIT = re.compile(r"strat(um|a)"), re.compile(r"psu")
_MAYBE_CHANCE = re.compile(r"prob|fpc")
_MOST_NAMES, _FEWEST_ROWS = 5000, 100


def find_design_columns(names: Sequence[Hashable], numeric: Mapping[int, NDArray[np.float64]]) -> list[int]:
    """Their positions. Names that are in doubt count only in a table that is plainly a survey."""
    words = {at: re.sub(r"[\W_]", "", str(names[at]).lower()) for at in numeric if at < _MOST_NAMES}

    def named(*patterns: re.Pattern[str]) -> set[int]:
        return {at for pattern in patterns for at, word in words.items() if pattern.fullmatch(word)}

    sure = named(_SURE) | {at for at in named(_MAYBE_WEIGHT, _MAYBE_PLAIN_WEIGHT) if _is_normed(numeric[at])}
    strata, units = (
        {at for at in named(pattern) if not np.nansum(np.modf(numeric[at])[0])}
        for pattern in (_MAYBE_STRATUM, _MAYBE_UNIT)
    )
    if not (sure or (strata and units)):
        return []
    found = sure | strata | units | named(_MAYBE_WEIGHT, _MAYBE_CHANCE)
    return sorted(found) if len(found) < len(numeric) else []


def _is_normed(column: NDArray[np.float64]) -> bool:
    """Whether it was scaled to a mean of 1: it lies far nearer to that than a sample's mean would."""
    cells = column[np.isfinite(column)]
    if len(cells) < _FEWEST_ROWS or cells.min() < 0 or not (cells % 1).any():
        return False
    return bool(abs(cells.mean() - 1) < 0.02 * cells.std() / np.sqrt(len(cells)))
