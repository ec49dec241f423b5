import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

SCORED = ["--label", "again", "--score", "decile", "--threshold", "5"]


@pytest.fixture
def people():
    """Made up, in the shape of ProPublica's table."""
    random = np.random.default_rng(0)
    again, race = random.integers(2, size=900), random.choice(["<b>A</b>", "B, or C", "D"], 900)
    decile, other = (np.clip(random.normal(3 + 3 * again + (race == "D"), sd).round(), 1, 10) for sd in (2, 5))
    columns = {"race": race, "age": random.integers(18, 70, 900), "decile": decile, "other": other, "again": again}
    return pd.DataFrame(columns)


@pytest.fixture
def audited(cli, people, tmp_path):
    def run(*arguments, table=people, status=0, **writing):
        pd.concat([table, table.decile], axis=1).to_csv(tmp_path / "rows.csv", index=False, **writing)
        found, output, errors = cli("audit", tmp_path / "rows.csv", *arguments)
        assert found == status, errors
        return errors if status == 2 else json.loads(output) if "--json" in arguments else output

    return run


def test_a_table_of_scores_with_a_repeated_column_is_audited_in_one_command(audited, people):
    found = audited(*SCORED, "--sensitive", "race", "--json")
    wanted = (people.decile >= 5)[people.again == 0].groupby(people.race).mean()
    assert [group["false_positive_rate"] for group in found["groups"]] == pytest.approx(wanted.tolist())
    assert found["auc"] == pytest.approx(roc_auc_score(people.again, people.decile))
    line = next(
        line for line in audited(*SCORED, "--sensitive", "race").splitlines() if "race=D" in line and "(" in line
    )
    assert f"{100 * wanted['D']:.1f} (" in line


def test_bins_come_in_order_and_where_counts_what_it_leaves_out(audited, people):
    options = [*SCORED, "--sensitive", "age", "--bins", "Age=30,50", "--json"]
    for where, kept in {
        "race=b, or c": people.race == "B, or C",
        "race=d,<b>A</b>": people.race != "B, or C",
        "age=under 30,50 and over": ~people.age.between(30, 49),
    }.items():
        found = audited(*options, "--where", where)
        sizes = np.histogram(people.age[kept], [0, 30, 50, 99])[0]
        assert [group["n"] for group in found["groups"]] == sizes[sizes > 0].tolist()
        assert (found["groups"][0]["name"], found["n_excluded"]) == ("age=under 30", (~kept).sum())


def test_every_row_is_in_a_figure_or_counted(audited, people):
    table = people.astype(object)
    table.loc[:9, "again"], table.loc[10:29, "decile"], table.loc[30:59, "age"] = None, "NA", None
    found = audited(*SCORED, "--sensitive", "age", "--bins", "age=40", "--where", "race=D", "--json", table=table)
    kept = people.race == "D"
    assert (found["n_without_label"], found["n_without_group"]) == (kept[:30].sum(), kept[30:60].sum())
    assert found["n"] + found["n_without_label"] + found["n_excluded"] == 900


def test_scores_are_read_however_they_are_written(audited, people, cli, tmp_path):
    table = people.assign(decile=people.decile / 10)
    options = [*SCORED[:-1], "0.7", "--sensitive", "race", "--against", "decile", "--json"]
    wanted = audited(*options, table=table)
    assert wanted["accuracy"] == np.mean((people.decile >= 7) == people.again)
    assert audited(*options, table=table, sep=";", decimal=",") == wanted
    assert audited(*options, table=table.assign(decile=table.decile.map("{:.0%}".format))) == wanted
    table.astype({"decile": "float32"}).to_parquet(tmp_path / "rows.parquet")
    assert json.loads(cli("audit", tmp_path / "rows.parquet", *options)[1])["accuracy"] == wanted["accuracy"]


def test_a_column_of_predictions_is_used_beside_scores_unless_a_threshold_is_given(audited, people):
    table = people.assign(prediction=1 * (people.decile >= 8))
    for options, cut in ((SCORED[:4], 8), (SCORED, 5)):
        found = audited(*options, "--sensitive", "race", "--json", table=table)
        assert found["accuracy"] == ((people.decile >= cut) == people.again).mean()


def test_shares_and_words_are_read_as_classes(audited, people):
    words = np.array(["no", "Yes"])
    table = people.assign(label=words[people.again], prediction=words[1 * (people.decile >= 5)], share=people.again / 2)
    table["old"] = words[1 * (people.other >= 5)]
    options = ["--sensitive", "race", "--json"]
    wanted = audited(*SCORED, *options, "--against", "other")["differences"]
    found = audited(*options, "--positive", "YES", "--classes", "yes,no", "--against", "OLD", table=table)
    assert found["differences"]["equalized_odds"] == pytest.approx(wanted["equalized_odds"])
    shares = ["--label", "share", "--label-threshold", "0.5", *SCORED[2:], "--against", "other"]
    assert audited(*shares, *options, table=table)["differences"] == wanted
    assert re.search(r"AUC +\+.*better", audited(*SCORED, *options[:2], "--against", "other"))


def test_requirements_gate_on_the_value_or_on_the_interval(audited):
    options = [*SCORED, "--sensitive", "race", "--against", "other"]
    found = audited(*options, "--json")
    value, high = found["equalized_odds"], found["intervals"]["equalized_odds"][1]
    between = f"equalized_odds<={(value + high) / 2}"
    assert "interval reaches past" in audited(*options, "--require", between, "--require", "accuracy >= 60%")
    assert "FAILED" in audited(*options, "--require-interval", between, status=1)
    audited(*options, "--require-interval", f"EOd<={high + 0.001}", "--require-interval", "differences.auc>0")
    checks = audited(*options, "--require", f"eod<{value - 0.001}", "--require", "auc>0.5", "--json", status=1)
    assert [check["passed"] for check in checks["requirements"]] == [False, True]


@pytest.mark.parametrize("requirement", ["equalized_odds<=1", "calibration_error<=1"])
@pytest.mark.parametrize("flag", ["--require", "--require-interval"])
def test_an_undefined_figure_fails(flag, requirement, audited):
    output = audited(*SCORED, "--sensitive", "race", "--where", "race=D", flag, requirement, status=1)
    assert re.search("FAILED +undefined", output)


@pytest.mark.parametrize(
    "options",
    [
        [*SCORED, "--against", "other", "--sensitive", "age", "--bins", "age=40", "--each"],
        SCORED[:4],  # no threshold, so no predictions
        ["--label", "decile", "--prediction", "other"],  # ten classes
        [*SCORED, "--sensitive", "age", "--where", "again=1"],  # too many groups to plot, and no negative rows
    ],
)
def test_the_page_stands_alone_and_is_written_when_the_gate_fails(options, audited, tmp_path):
    gate = ["--require", "accuracy>=1", "--html", tmp_path / "a.html"]
    found = audited(*options, "--sensitive", "race", *gate, "--json", status=1)
    page = (tmp_path / "a.html").read_text()
    assert "&lt;b&gt;A" in page
    assert not re.search(r"<b>A<|<script|src=|href=|None|\bnan\b", page)
    name = "auc" if found["accuracy"] is None else "accuracy"
    group = max(found["groups"], key=lambda group: group["n"])
    low, high = group["intervals"][name]
    assert re.search(f'x1="{100 * low:.1f}%" x2="{100 * high:.1f}%".*\n<circle cx="{100 * group[name]:.1f}%"', page)


def test_the_page_names_the_groups_at_the_ends_of_a_gap(audited, people, tmp_path):
    audited(*SCORED, "--sensitive", "race", "--where", "race=D,<b>A</b>", "--html", tmp_path / "a.html")
    low, _, high = 100 * (people.decile >= 5).groupby(people.race).mean()
    wanted = f"{high - low:.1f} points, from {low:.1f}% in race=&lt;b&gt;A&lt;/b&gt; to {high:.1f}% in race=D."
    assert wanted in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--where", "race=DD"], "Did you mean 'D'"),
        (["--where", "age>=30"], "--bins"),
        (["--where", "again=0", "--where", "again=1"], "COLUMN=A,B"),
        (["--bins", "age=30"], "nothing uses"),
        (["--require", "equalised_odds<=0.1"], "Did you mean 'equalized_odds'"),
        (["--require", "equalized_odds<=10"], "0.1 or 10%"),
        (["--require", "equalized_odds"], "in quotes"),
        (["--require-interval", "differences.accuracy>=-1"], "Name the other with --against"),
        (["--score", "race"], "--score is given 2 times"),
        (["--html", "rows.csv"], "did not write"),
    ],
)
def test_a_mistake_is_named(options, message, audited, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in audited(*SCORED, "--sensitive", "race", *options, status=2)


def test_a_score_of_words_is_named(audited):
    options = ["--label", "again", "--score", "race", "--threshold", "5", "--sensitive", "race"]
    assert "'race' should hold numbers" in audited(*options, status=2)
