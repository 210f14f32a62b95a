"""What a table settles is filled exactly, and drawn rows obey it: formulas, and a unit's constants."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_iris, load_wine

import ngsi
from ngsi.matrix.prepare.formulas import find_formulas
from ngsi.matrix.prepare.steps import prepare

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def short_chains(monkeypatch):
    for name in ("FEWEST_SWEEPS", "MOST_SWEEPS"):
        monkeypatch.setattr(f"ngsi.record.completions.{name}", 2)


def people(rows=150):
    rng = np.random.default_rng(0)
    height = rng.normal(170, 9, rows).round()
    weight = (height - 100 + rng.normal(0, 11, rows)).round(1)
    frame = pd.DataFrame(
        {"weight": weight, "height": height, "waist": (weight + rng.normal(10, 4, rows)).round()}
    )
    return frame.assign(bmi=bmi(frame), age=rng.normal(50, 9, rows).round())


def bmi(frame):
    return (frame["weight"] / (frame["height"] / 100) ** 2).round(1)


def hide(frame, share=0.15):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def formulas(frame, decimals):
    found = find_formulas(frame.to_numpy(float), np.broadcast_to(np.array(decimals, float), frame.shape[1]))
    return {frame.columns[own.columns[-1]]: set(frame.columns[own.columns[:-1]]) for own in found}


def test_any_one_of_a_rounded_ratio_follows_from_the_others(tmp_path):
    given = hide(truth := people())
    ngsi.fit(given, "GG+G", sizes=1).save(tmp_path / "people.ngsi")
    found, names = ngsi.load(tmp_path / "people.ngsi"), ["weight", "height", "bmi"]
    lone = given[names].isna().sum(axis=1) == 1
    for filled, std in (found.impute(return_std=True), found.model.impute(given, return_std=True)):
        assert ((filled - truth)[lone][names].abs().max() <= [0.2, 1e-9, 1e-9]).all()
        assert 0.03 < std["weight"][lone].max() < 0.15 and not std["bmi"][lone].any()
        assert_allclose(filled["bmi"], bmi(filled), atol=0.101)
    assert_allclose(found.model.predict(truth, ["bmi"])["bmi"], truth["bmi"])
    for drawn in (found.sample(200), found.sample(50, given={"height": 180})):
        assert_allclose(drawn["bmi"], bmi(drawn))
    for drawn in (*found.impute(draws=2), found.sample(50, given={"bmi": 30})):
        assert_allclose(drawn["bmi"], bmi(drawn), atol=0.21)
        assert (drawn["height"] % 1 == 0).all()


def test_sums_products_and_ratios_are_found_among_gaps_slips_zeros_and_signs():
    rng = np.random.default_rng(0)
    shop = pd.DataFrame({"price": rng.lognormal(3, 0.5, 300).round(2), "units": rng.poisson(3, 300)})
    shop["sales"] = (shop["price"] * shop["units"]).round(2)
    shop.loc[:1, "sales"] *= 10
    shop["profit"], shop["staff"] = rng.normal(5, 20, 300).round(2), rng.uniform(2, 9, 300).round(2)
    shop["yield"] = (100 * shop["profit"] / shop["staff"]).round(2)
    parts = rng.gamma(4, 9, (300, 4))
    shop[[*"abcd", "all"]] = np.column_stack([parts, parts.sum(axis=1)]).round(2)
    assert formulas(hide(shop), [2, 0, *[2] * 9]) == {
        "sales": {"price", "units"},
        "yield": {"profit", "staff"},
        "all": {*"abcd"},
    }


def test_no_formula_is_claimed_by_chance():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(300, 1))
    tables = [
        (np.rint(3 + factor + 0.2 * rng.normal(size=(300, 8))).clip(1, 5), 0),
        (rng.poisson(0.05, (300, 20)), 0),
        (rng.integers(1, 6, (12, 30)), 0),
        ((50 + 10 * factor + 0.3 * rng.normal(size=(300, 6))).round(1), 1),
        (rng.integers(1, 40, (5, 4))[rng.integers(5, size=300)], 0),
        (load_iris().data, 1),
        (load_wine().data, 2),
        (load_diabetes(scaled=False).data, 2),
    ]
    assert [formulas(pd.DataFrame(cells), decimals) for cells, decimals in tables] == [{}] * len(tables)


def test_several_gaps_share_what_their_total_leaves():
    rng = np.random.default_rng(0)
    items = pd.DataFrame(np.rint(3 + rng.normal(size=(200, 1)) + rng.normal(size=(200, 5))).clip(1, 5))
    given = hide(items, 0.25).add_prefix("item ").assign(score=items.sum(axis=1))
    found = ngsi.fit(given, "GG+G", sizes=1)
    whole = [found.impute(values="likeliest"), *found.impute(draws=2)]
    for filled in (found.impute(), found.model.impute(given), *whole):
        assert_allclose(filled.iloc[:, :5].sum(axis=1), given["score"])
        assert filled.iloc[:, :5].stack().between(1 - 1e-6, 5 + 1e-6).all()
    assert all(filled.iloc[:, :5].isin(range(1, 6)).all(axis=None) for filled in whole)


def test_a_drawn_difference_keeps_its_formula_and_its_sign():
    frame = people()[["weight", "height", "age"]].assign(ended=lambda x: x["age"] + np.arange(150) % 4 * 3)
    frame["years"] = frame["ended"] - frame["age"]
    drawn = ngsi.fit(frame, "G").sample(300)
    assert_allclose(drawn["years"], drawn["ended"] - drawn["age"], atol=1e-9)
    assert drawn["years"].min() > -1e-9


def test_a_square_does_not_give_a_sign():
    truth = people()[["weight", "waist"]] - [70, 80]
    given = hide(truth).assign(square=truth["waist"] ** 2)
    filled = ngsi.fit(given, "GG+G", sizes=1).impute()
    assert_allclose(filled["waist"] ** 2, given["square"], atol=0.5)
    assert set(np.sign(filled["waist"][given["waist"].isna()])) >= {-1, 1}


def test_a_mean_that_skips_gaps_does_not_fill_them():
    given = hide(truth := people()[["weight", "height", "waist", "age"]], 0.05)
    filled = ngsi.fit(given.assign(mean=given.mean(axis=1)), "GG+G", sizes=1).impute()
    assert (filled - truth).abs().max(axis=None) < 35


@pytest.mark.bench_but("a column")
@pytest.mark.parametrize("key", ["a panel's", "a column", "the index"])
def test_a_unit_keeps_its_value(key):
    rng, who = np.random.default_rng(0), np.repeat(np.arange(30), 5)
    truth = people(30).iloc[who].reset_index(drop=True).drop(columns="age")
    truth[["weight", "waist"]] = (truth[["weight", "waist"]] + rng.normal(0, 2, (150, 2))).round(1)
    truth["bmi"], truth["sex"] = bmi(truth), np.array(["f", "m"])[who % 2]
    given = hide(truth)
    given.loc[who == 0, ["height", "bmi", "sex"]] = np.nan
    given.insert(0, "person", [f"p{at}" for at in who])
    given = given.set_index("person") if key == "the index" else given
    found = ngsi.fit(given, "G", categories=["sex"], unit="person" if key == "a panel's" else None)
    draws = found.impute(draws=4)
    for filled in (found.impute(), found.model.impute(given), *draws):
        assert (filled[["height", "sex"]].to_numpy() == truth[["height", "sex"]].to_numpy())[who > 0].all()
        assert filled[["height", "sex"]][:5].nunique().tolist() == [1, 1]
        assert_allclose(filled["bmi"], bmi(filled), atol=0.101)
    assert len({filled["height"].iloc[0] for filled in draws}) > 1


def test_a_column_that_seldom_changes_is_not_constant():
    who = np.repeat(np.arange(30), 5)
    frame = people().assign(person=[f"p{at}" for at in who], age=30.0 + who + (np.arange(150) % 25 == 24))
    assert not ngsi.fit(frame, "G").model._schema.relations.constants


def test_a_modelled_category_gives_its_value_to_new_and_drawn_rows():
    rates = {"north": 7.25, "south": 4.5, "west": 9.1}
    frame = people()[["weight", "age"]].assign(region=np.random.default_rng(0).choice(list(rates), 150))
    model = ngsi.fit(frame.assign(tax=frame["region"].map(rates)), "G", categories=["region"]).model
    for rows in (model.sample(100), model.impute(frame[:1].assign(tax=np.nan))):
        assert_allclose(rows["tax"], rows["region"].map(rates))


def test_a_given_fraction_stays_in_a_column_of_integers():
    found = ngsi.fit(people()[["height", "age", "waist"]].astype(int), "G")
    drawn = found.sample(3, given={"age": 52.5})
    assert drawn["age"].tolist() == [52.5] * 3 and drawn["height"].dtype == int


def classes(rows=150):
    rng = np.random.default_rng(0)
    students = rng.lognormal(5.5, 0.5, rows).round()
    answered = (students * rng.uniform(0.5, 1, rows)).round()
    answered[0] = students[0]
    frame = pd.DataFrame({"students": students, "answered": answered})
    return frame.assign(percent=(100 * answered / students).round(1), score=rng.normal(size=rows))


def test_a_drawn_percentage_stays_under_100():
    given = hide(truth := classes(), 0.25)
    given.iloc[0] = truth.iloc[0]
    found = ngsi.fit(given, "G")
    for drawn in (found.sample(200), *found.impute(draws=2)):
        assert drawn["percent"].max() <= 100 and (drawn["answered"] <= drawn["students"]).all()
        assert_allclose(drawn["percent"], 100 * drawn["answered"] / drawn["students"], atol=0.6)


def test_a_count_that_a_rounded_ratio_settles_is_drawn_whole():
    given = classes().assign(percent=lambda frame: frame["percent"].round())
    given.loc[1:30, "students"] = np.nan
    found = ngsi.fit(given, "G")
    for table in (*found.impute(draws=1), found.impute(values="likeliest")):
        assert (table["students"] % 1 == 0).all()
        assert_allclose(table["students"], classes()["students"], rtol=0.015)


def test_a_units_unknown_parts_add_up_to_its_total():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(40), 3)
    marks = pd.DataFrame(rng.normal(50, 9, (40, 3)).round()[who], columns=[*"abc"])
    given = marks.assign(
        total=marks.sum(axis=1), score=rng.normal(size=120), teacher=[f"t{at}" for at in who]
    )
    given.loc[who < 4, ["a", "b"]] = np.nan
    found = ngsi.fit(given, "G", unit="teacher")
    for table in (found.impute(), *found.impute(draws=1)):
        assert_allclose(table[[*"abc"]].sum(axis=1), given["total"])
        assert (table.groupby("teacher")[["a", "b"]].nunique() == 1).all(axis=None)


def index_of(seed, rows=200):
    """A rounded weighted sum of counts, beside columns that it has nothing to do with."""
    rng = np.random.default_rng(seed)
    counts = pd.DataFrame(rng.poisson(2, (rows, 4)), columns=[*"abcd"])
    size = rng.normal(size=(rows, 1))
    others = pd.DataFrame((50 + 9 * size + rng.normal(size=(rows, 8))).round(2)).add_prefix("x")
    return counts.join(others).assign(index=(counts @ [3124.7, 2503.3, 12507.1, 1877.9]).round())


@pytest.mark.parametrize("seed", range(3))
def test_a_rounded_sum_holds_only_the_columns_that_it_needs(seed):
    truth = index_of(seed)
    truth["x0"] += 0.9 * (truth["index"] - truth[[*"abcd"]] @ [3124.7, 2503.3, 12507.1, 1877.9])
    derived = prepare(truth.to_numpy(float)).derived
    assert [sources.tolist() for _, sources, _, _ in derived.formulas()] == [[0, 1, 2, 3]]


@pytest.mark.parametrize("weight", [0.03, 0.3])
def test_a_source_of_little_weight_is_weighed_against_the_model(weight, tmp_path):
    truth = index_of(0)
    truth["index"] = (truth[[*"abcd"]] @ [3124.7, 2503.3, 12507.1, 1877.9] + weight * truth["x0"]).round()
    ngsi.fit(truth, "GG+G", sizes=1).model.save(tmp_path / "model.ngsi")
    model = ngsi.load(tmp_path / "model.ngsi")
    mean, std = (part["x0"] for part in model.predict(truth, "x0", return_std=True))
    # The other columns give it to within 1.07, and the sum to within its rounding.
    best = (1.07**-2 + 12 * weight**2) ** -0.5
    assert_allclose([(mean - truth["x0"]).std(), std.mean()], best, rtol=0.2)
    mean, std = model.predict(truth, "a", return_std=True)
    assert (mean["a"] == truth["a"]).all() and not std["a"].any()
    assert model.sample(20, given=dict(truth.loc[0, [*"abcd", "index"]]))["x0"].nunique() > 10


def test_draws_and_fills_keep_a_logarithm():
    truth = people().assign(mass=np.random.default_rng(2).lognormal(0, 1, 150).round(3))
    truth["age"] -= truth["age"].min() - 1
    truth = truth.assign(log_mass=np.log10(truth["mass"]).round(6), log_age=np.log(truth["age"]))
    found = ngsi.fit(given := hide(truth), "GG+G", sizes=1)
    for table in (found.sample(2000), filled := found.impute(), *found.impute(draws=1)):
        assert_allclose(table["log_mass"], np.log10(table["mass"]), atol=1e-6)
        assert_allclose(table["log_age"], np.log(table["age"]), atol=1e-6)
    assert_allclose(*(table["mass"][given["log_mass"].notna()] for table in (filled, truth)))


def test_draws_do_not_heap_up_where_a_tail_is_cut():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.exp(rng.uniform(-7, 2, (200, 1)) + rng.normal(0, 0.1, (200, 3))))
    drawn = ngsi.fit(frame, "GG+G", sizes=1).sample(1000)
    assert (drawn.nunique() > 995).all() and (drawn.max() < 1.5 * frame.max()).all()


def test_a_part_that_its_total_leaves_nothing_of_is_exactly_zero():
    frame = pd.DataFrame(np.random.default_rng(0).gamma(3, 4, (60, 6)).round(1), columns=list("abcdef"))
    frame.loc[:9, "c"] = 0
    frame["total"] = frame.sum(axis=1).round(1)
    frame.loc[:19, "c"] = np.nan
    assert ngsi.fit(frame, "G").impute()["c"][:10].tolist() == [0] * 10
