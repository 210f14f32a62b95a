"""Parse programs by a search over spans of tokens, ordered by a learned guider."""

from ngsi.programs.errors import ParseError
from ngsi.programs.parser import Parser

__all__ = ["ParseError", "Parser"]
