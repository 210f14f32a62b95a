"""Code outside a rule's or a column type's own modules asks for properties, never for the thing by name."""

import ast
from functools import cache
from pathlib import Path

import pytest

import ngsi
from ngsi.matrix.columns.base import TYPES
from ngsi.matrix.grammar.structure import G
from ngsi.matrix.rules.registry import LOW_RANK, RULES, group_rules, parse, traits

SOURCE = Path(ngsi.__file__).parent
UNRELATED = ("io/", "programs/", "training/parser")
"""They know nothing of matrices, and "count" means something else there."""

OF_THE_RULES = {
    "matrix/rules/": "their own modules",
    "matrix/priors/": "their priors",
    "matrix/starts/": "their starts",
    "matrix/models/chained.py": "the chain's model",
    "matrix/models/smoothing.py": "the chain's summary",
    "matrix/models/heavy_tailed.py": "the model of s(·)",
    "matrix/fit/shaped.py": "the fit of clusters with shapes",
    "matrix/fit/trimmed.py": "usual rows are clusters with shapes, whatever the pick",
    "matrix/generative/reference.py": "the same",
    "matrix/guide/cnn.py": "the outputs of the paper's network are fixed",
    "training/simulator/": "the answers that are planted",
    "training/judge.py": "a simulated series is at least a chain",
    "record/record.py": "documented keys of to_dict",
    "record/joining.py": "the documented name of an exported file",
    "layers/table.py": "documented columns of the table of layers",
}
OF_THE_TYPES = {
    "matrix/columns/": "their own modules",
    "matrix/observe/": "their likelihoods",
    "matrix/prepare/detection.py": "dummies are given the type category",
    "matrix/prepare/marginal.py": "the fewest counts that show a depth",
    "matrix/prepare/sparse_steps.py": "a large sparse matrix is continuous or counts",
    "model/coding.py": "dummies are reported as one category",
    "model/coding_plan.py": "words are given one of three types",
    "training/simulator/formulas.py": "the mix of types that a guider is trained on",
    "training/simulator/tables.py": "the mix of types that the Judge is trained on",
    "matrix/judge/": "a count is a number of groups there",
    "api.py": "the default of simulate",
}


@cache
def nodes_by_file():
    files = {path.relative_to(SOURCE).as_posix(): path for path in SOURCE.rglob("*.py")}
    return {
        name: list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        for name, path in files.items()
        if not name.startswith(UNRELATED)
    }


def naming(nodes, is_name, modules):
    """The lines that hold such a string, or import from one of the modules."""
    return [
        node.lineno
        for node in nodes
        if (isinstance(node, ast.Constant) and isinstance(node.value, str) and is_name(node.value))
        or (isinstance(node, ast.ImportFrom) and node.module in modules)
    ]


def naming_a_rule(nodes):
    """Low rank is left out: every other product grows from it, so the engine knows it."""
    rules = [rule for rule in RULES.values() if rule.form != LOW_RANK]
    words = {rule.size_name(axis) for rule in group_rules() for axis in ("row", "column")}
    names = {*RULES, *(rule.symbol for rule in group_rules())}
    priors = {f"ngsi.matrix.priors.{path.stem}" for path in (SOURCE / "matrix/priors").glob("*.py")}
    shared = {f"ngsi.matrix.priors.{name}" for name in ("base", "gaussian", "nested")}

    def is_name(text):
        try:
            structure = parse(text) if "G" in text else G
        except ngsi.InputError:
            structure = G
        return text in words or any(trait.rule in rules for trait in traits(structure))

    comparisons = [
        node.lineno
        for node in nodes
        if isinstance(node, ast.Compare)
        and getattr(node.left, "attr", "") in ("kind", "name", "symbol", "figure")
        and not ast.unparse(node.left).endswith("dtype.kind")
        and naming(ast.walk(node), names.__contains__, ())
    ]
    modules = {type(rule).__module__ for rule in rules} | (priors - shared)
    return naming(nodes, is_name, modules) + comparisons


def naming_a_type(nodes):
    """Only in a comparison or a call is a word such as "count" taken for a type."""
    asking = [node for node in nodes if isinstance(node, ast.Compare)]
    asking += [arg for node in nodes if isinstance(node, ast.Call) for arg in node.args]
    words = [node for outer in asking for node in ast.walk(outer) if not isinstance(outer, ast.Dict)]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return naming(words + imports, TYPES.__contains__, {type(kind).__module__ for kind in TYPES.values()})


@pytest.mark.parametrize(("find", "allowed"), [(naming_a_rule, OF_THE_RULES), (naming_a_type, OF_THE_TYPES)])
def test_only_the_listed_places_name_one(find, allowed):
    outside = {name: nodes for name, nodes in nodes_by_file().items() if not name.startswith(tuple(allowed))}
    assert [f"{name}:{line}" for name, nodes in outside.items() for line in find(nodes)] == []


@pytest.mark.parametrize(
    ("find", "code"),
    [
        (naming_a_rule, "from ngsi.matrix.priors.one_hot import OneHot"),
        (naming_a_rule, "from ngsi.matrix.rules.chain import ChainRule"),
        (naming_a_rule, "side.kind in ('chain', 'sparse')"),
        (naming_a_rule, "leaf.symbol == 'M'"),
        (naming_a_rule, "sizes.get('regimes')"),
        (naming_a_rule, "parse('s(G)G+G')"),
        (naming_a_type, "kind == 'ordinal'"),
        (naming_a_type, "from ngsi.matrix.columns.count import COUNT"),
    ],
)
def test_each_way_of_naming_one_is_seen(find, code):
    assert find(list(ast.walk(ast.parse(code))))
