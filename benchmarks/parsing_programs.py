"""Grammars, and generators of test programs that share no code with the training sampler."""

from functools import cache
from importlib import resources
from random import Random

from lark import Token, Tree

WHILE = (resources.files("ngsi.programs") / "languages" / "while.lark").read_text(encoding="utf-8")

JSON = r"""
?start: value
?value: object | array | string | SIGNED_NUMBER -> number | "true" -> true | "false" -> false | "null" -> null
array: "[" [value ("," value)*] "]"
object: "{" [pair ("," pair)*] "}"
pair: string ":" value
string: ESCAPED_STRING
%import common (ESCAPED_STRING, SIGNED_NUMBER, WS)
%ignore WS
"""

SCRIPT = r"""
start: _statement*
_statement: let | conditional | function | expression ";"
let: "let" NAME [":" NAME] "=" expression ";"
conditional: "if" expression block ("else" (block | conditional))?
function: "fn" NAME "(" parameters? ")" block
parameters: NAME ("," NAME)*
block: "{" _statement* "}"
?expression: sum | sum comparator sum -> compare
!comparator: "<" | "<=" | "=="
?sum: product | sum "+" product -> add | sum "-" product -> subtract
?product: unary | product "*" unary -> multiply
?unary: power | "-" unary -> negate
?power: call | call "^" unary
?call: atom | call "(" [expression ("," expression)*] ")" | call "." NAME -> member
?atom: NAME | INT | "(" expression ")"
NAME: /[a-z_]\w*/
%import common (INT, WS)
%ignore WS
%ignore /#[^\n]*/
"""

STYLES = ("statements", "chains", "nested")


def _chain(random: Random, n_operands: int, operands: list[str], operators: list[str]) -> list[str]:
    tokens = [random.choice(operands)]
    for _ in range(n_operands - 1):
        tokens += [random.choice(operators), random.choice(operands)]
    return tokens


def while_program(n_tokens: int, style: str, random: Random) -> list[str]:
    """About `n_tokens` tokens: many short statements, a few long expressions, or loops nested deeply."""
    most = max(2, n_tokens // 8) if style == "chains" else 3

    def expression() -> list[str]:
        return _chain(random, random.randint(1, most), list("xy01"), list("+*"))

    def condition() -> list[str]:
        return [*expression(), "==", *expression()] if random.random() < 0.5 else expression()

    tokens: list[str] = []
    n_open = 0
    while True:
        while random.random() < (0.9 if style == "nested" else 0.2) and len(tokens) + n_open < n_tokens - 8:
            tokens += ["while", *condition(), "{"]
            n_open += 1
        tokens += [random.choice("xy"), "=", *expression()]
        while random.random() < 0.3:
            tokens += ["if", *condition()]
        while n_open and random.random() < 0.3:
            tokens.append("}")
            n_open -= 1
        if len(tokens) + n_open >= n_tokens:
            return tokens + ["}"] * n_open
        tokens.append(";")


def json_program(n_tokens: int, style: str, random: Random) -> list[str]:
    opens, closes = {"statements": (0.3, 0.3), "chains": (0.01, 0.01), "nested": (0.8, 0.2)}[style]
    scalars = [["1"], ["-2.5e3"], ['"a, b"'], ['"\\"]"'], ["true"], ["null"], ["[", "]"], ["{", "}"]]
    tokens, closers = ["["], ["]"]
    while True:
        if closers[-1] == "}":
            tokens += ['"key"', ":"]
        if random.random() < opens and len(tokens) + len(closers) < n_tokens:
            opener, closer = random.choice(["[]", "{}"])
            tokens.append(opener)
            closers.append(closer)
            continue
        tokens += random.choice(scalars)
        while len(closers) > 1 and random.random() < closes:
            tokens.append(closers.pop())
        if len(tokens) + len(closers) >= n_tokens:
            return tokens + closers[::-1]
        tokens.append(",")


def script_program(n_tokens: int, style: str, random: Random) -> list[str]:
    most = max(2, n_tokens // 12) if style == "chains" else 3
    operands = [
        "a",
        "iffy",
        "7",
        "- b",
        "( a + 1 )",
        "f ( )",
        "f ( a , - 2 ) ( b )",
        "a . b . c",
        "( ( a ) < 2 )",
    ]

    def expression() -> list[str]:
        tokens = " ".join(_chain(random, random.randint(1, most), operands, list("+-*^"))).split()
        return [*tokens, random.choice(["<", "<=", "=="]), "0"] if random.random() < 0.2 else tokens

    tokens: list[str] = []
    may_take_else: list[bool] = []
    while len(tokens) + len(may_take_else) < n_tokens:
        if random.random() < (0.7 if style == "nested" else 0.2):
            may_take_else.append(random.random() < 0.7)
            head = random.choice(["fn f ( )", "fn g ( a )", "fn h ( a , b , c )"]).split()
            tokens += ["if", *expression(), "{"] if may_take_else[-1] else [*head, "{"]
        elif may_take_else and random.random() < 0.3:
            tokens.append("}")
            if may_take_else.pop() and random.random() < 0.5:
                may_take_else.append(random.random() < 0.5)
                tokens += ["else", "if", *expression(), "{"] if may_take_else[-1] else ["else", "{"]
        else:
            tokens += [*random.choice(["", "let a =", "let b : int ="]).split(), *expression(), ";"]
    return tokens + ["}"] * len(may_take_else)


LANGUAGES = {
    "WHILE": (WHILE, while_program),
    "JSON": (JSON, json_program),
    "script": (SCRIPT, script_program),
}


def damage(tokens: list[str], random: Random) -> list[str]:
    """One token dropped, inserted or replaced, or the text cut short. The result may still be valid."""
    place = random.randrange(len(tokens))
    other = random.choice([*tokens, "$"])
    rest = tokens[place + 1 :]
    return tokens[:place] + random.choice([rest, [other, tokens[place], *rest], [other, *rest], []])


# WHILE as in the table of docs/research/parsing.md.
# A tuple is a choice of nodes, and a string a choice of tokens.
_ATOM = ("identifier", "literal")
_TERM = (*_ATOM, "mul")
_EXPR = (*_TERM, "add")
_COND = (*_EXPR, "eq")
_STMT = ("assign", "if_stmt", "while_stmt")
BODY = (*_STMT, "seq")
WHILE_NODES = {
    "identifier": ["x y"],
    "literal": ["0 1"],
    "mul": [_TERM, "*", _ATOM],
    "add": [_EXPR, "+", _TERM],
    "eq": [_EXPR, "==", _EXPR],
    "assign": [("identifier",), "=", _EXPR],
    "if_stmt": [("assign", "if_stmt"), "if", _COND],
    "seq": [BODY, ";", _STMT],
    "block": ["{", BODY, "}"],
    "while_stmt": ["while", _COND, ("block",)],
}


@cache
def _ways(node: str, length: int, depth: int) -> list[tuple[tuple[str, int, int], ...]]:
    """Every (node, length, depth) for the children of a node of exactly this length and depth."""
    if node in _ATOM or depth <= 2:
        return [()] if node in _ATOM and (length, depth) == (1, 2) else []
    slots = [part for part in WHILE_NODES[node] if isinstance(part, tuple)]
    room = length - (len(WHILE_NODES[node]) - len(slots))

    def children(slot: tuple[str, ...], length: int) -> list[tuple[str, int, int]]:
        return [(child, length, d) for child in slot for d in range(2, depth) if _ways(child, length, d)]

    if len(slots) == 1:
        ways = [(only,) for only in children(slots[0], room)]
    else:
        ways = [
            (a, b)
            for n in range(1, room)
            for a in children(slots[0], n)
            for b in children(slots[1], room - n)
        ]
    return [way for way in ways if max(d for _, _, d in way) == depth - 1]


def _grow(node: str, length: int, depth: int, random: Random) -> list[str]:
    ways = _ways(node, length, depth)
    rule = random.choice(sorted({tuple(child[0] for child in way) for way in ways}))
    children = iter(random.choice([way for way in ways if tuple(child[0] for child in way) == rule]))
    tokens = []
    for part in WHILE_NODES[node]:
        tokens += _grow(*next(children), random) if isinstance(part, tuple) else [random.choice(part.split())]
    return tokens


def while_programs_of(length: int, depth: int, count: int, random: Random) -> list[str]:
    """Programs of exactly this length and depth; none if there are none."""
    roots = [node for node in BODY if _ways(node, length, depth)]
    return [
        " ".join(_grow(random.choice(roots), length, depth, random)) for _ in range(count if roots else 0)
    ]


def figure6_grid(count: int, seed: int) -> dict[tuple[int, int], list[str]]:
    """Programs for each (depth, length) of the paper's Figure 6 that has any."""
    random = Random(seed)
    cells = {(d, n): while_programs_of(n, d, count, random) for d in range(6, 12) for n in range(15, 32, 2)}
    return {cell: programs for cell, programs in cells.items() if programs}


EXPRESSIONS = r"""
?start: e
?e: e OP e -> binary | "(" e ")" | NAME
OP: /[-+*\/%^&|<>@~]/
NAME: /[a-z]/
%ignore " "
"""


def random_precedence(n_operators: int, random: Random) -> dict[str, tuple[int, bool]]:
    """For each operator, its level and whether that level associates to the right."""
    to_the_right = [random.random() < 0.5 for _ in range(random.randint(1, n_operators))]
    levels = {operator: random.randrange(len(to_the_right)) for operator in "+-*/^%&|<>@~"[:n_operators]}
    return {operator: (level, to_the_right[level]) for operator, level in levels.items()}


def expression_example(n_tokens: int, table: dict[str, tuple[int, bool]], random: Random) -> tuple[str, Tree]:
    """An expression of an odd number of tokens, with the tree that the table gives it."""
    if n_tokens == 1:
        name = random.choice("abc")
        return name, Token("NAME", name)
    operands, operators = [], []
    while n_tokens > 0:
        size = random.randrange(3, min(n_tokens, 13) + 1, 2) if n_tokens > 2 and random.random() < 0.1 else 1
        text, tree = expression_example(max(1, size - 2), table, random)
        operands.append((f"( {text} )" if size > 1 else text, tree))
        operators.append(random.choice(list(table)))
        n_tokens -= size + 1
    operators.pop()
    while operators:
        level, to_the_right = max(table[operator] for operator in operators)
        places = [k for k, operator in enumerate(operators) if table[operator][0] == level]
        k = places[-1 if to_the_right else 0]
        operator, (left, right) = operators.pop(k), operands[k : k + 2]
        tree = Tree("binary", [left[1], Token("OP", operator), right[1]])
        operands[k : k + 2] = [(f"{left[0]} {operator} {right[0]}", tree)]
    return operands[0]
