"""Parse programs, and mend broken ones by a search that a learned guider orders."""

from ngsi.programs.errors import ParseError
from ngsi.programs.parser import Parser
from ngsi.programs.repair.results import Repair

__all__ = ["ParseError", "Parser", "Repair"]
