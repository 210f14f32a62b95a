"""A text for each terminal, to write where a repair inserts one."""

import re
from string import ascii_letters, digits, punctuation
from typing import Any

from lark.utils import sre_parse  # type: ignore[attr-defined]

from ngsi.programs.grammar import Grammar
from ngsi.programs.lexer import Lexer, plain

_ALPHABETS = [first + ascii_letters + digits + " \n\t" + punctuation for first in ("x0", "Z1", "_9")]
_CATEGORIES = {"DIGIT": "d", "NOT_DIGIT": "D", "SPACE": "s", "NOT_SPACE": "S", "WORD": "w", "NOT_WORD": "W"}


def find_spellings(grammar: Grammar, lexer: Lexer) -> dict[int, str]:
    """A terminal is left out if none of the texts tried matches it, as can happen with look-around."""
    spellings = {}
    for terminal, definition in enumerate(grammar.terminals):
        expression = definition.pattern.to_regexp()
        parsed = sre_parse.parse(expression)
        tried = [_spell(parsed, alphabet, extra, {}) for extra in range(3) for alphabet in _ALPHABETS]
        if fitting := [text for text in tried if re.fullmatch(expression, text)]:
            # A name must not happen to spell a keyword.
            distinct = (text for text in fitting if plain(lexer.matches(text, 0)[0])[0] == terminal)
            spellings[terminal] = next(distinct, fitting[0])
    return spellings


def _spell(pattern: Any, alphabet: str, extra: int, groups: dict[int, str]) -> str:
    """A text that is likely to match, with `extra` more of each repeated part than it needs."""
    text = ""
    for operation, argument in pattern:
        match operation.name, argument:
            case "LITERAL", code:
                text += chr(code)
            case "ANY", _:
                text += alphabet[0]
            case "NOT_LITERAL", code:
                text += alphabet.replace(chr(code), "")[0]
            case "IN", members:
                text += _member(members, alphabet)
            case "BRANCH", (_, options):
                text += min((_spell(option, alphabet, extra, groups) for option in options), key=len)
            case "SUBPATTERN", (group, _, _, inner):
                groups[group] = _spell(inner, alphabet, extra, groups)
                text += groups[group]
            case "ATOMIC_GROUP", inner:
                text += _spell(inner, alphabet, extra, groups)
            case "GROUPREF", group:
                text += groups.get(group, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT", (least, most, inner):
                text += _spell(inner, alphabet, extra, groups) * min(least + extra, most)
    return text


def _member(members: Any, alphabet: str) -> str:
    """The first of the alphabet that is in a class of characters, or else the first that the class names."""
    expression = ""
    for operation, argument in members:
        match operation.name, argument:
            case "NEGATE", _:
                expression += "^"
            case "CATEGORY", category:
                expression += "\\" + _CATEGORIES[category.name.removeprefix("CATEGORY_")]
            case ("RANGE", (low, high)) | ("LITERAL", low as high):
                expression += f"{re.escape(chr(low))}-{re.escape(chr(high))}"
                alphabet += chr(low)
    found = re.search(f"[{expression}]", alphabet)
    return found[0] if found else ""
