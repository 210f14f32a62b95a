"""A text for each terminal, to write where a repair inserts one."""

import re
from importlib import import_module
from string import ascii_letters, digits, punctuation
from typing import Any

from ngsi.programs.grammar import Grammar
from ngsi.programs.lexer import Lexer, plain

# Lark measures its terminals with the same two modules.
_parser: Any = import_module("re._parser")
_compiler: Any = import_module("re._compiler")

_ALPHABETS = [first + ascii_letters + digits + " \n\t" + punctuation for first in ("x0", "Z1", "_9")]


def find_spellings(grammar: Grammar, lexer: Lexer) -> dict[int, str]:
    """A terminal is left out if none of the texts tried matches it, as can happen with look-around."""
    spellings = {}
    for terminal, definition in enumerate(grammar.terminals):
        expression = definition.pattern.to_regexp()
        parsed = _parser.parse(expression)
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
            case "IN" | "ANY" | "NOT_LITERAL", _:
                alone = _compiler.compile(_parser.SubPattern(pattern.state, [(operation, argument)]))
                found = alone.search(alphabet) or alone.search("".join(map(chr, range(0xA1, 0xD800))))
                text += found[0] if found else ""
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
