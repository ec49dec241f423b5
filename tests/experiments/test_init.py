from pathlib import Path

import datasets
import pytest

from fairattn import train
from fairattn.experiments.recipe_files import read_recipe
from fairattn.experiments.recipes import load_recipe
from tests import tiny


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_column_that_only_the_audit_rows_have_is_the_sensitive_one(cli, tmp_path):
    for seed, name in enumerate(("train", "val", "test")):
        rows = [[f"p{seed}-{n}", *row] for n, row in enumerate(tiny.review_rows(90, 0.8, seed))]
        table = [["post_id", "text", "liked", "region"], *rows]
        tiny.write_csv(Path("posts", f"{name}.csv"), [row[: 3 if name == "train" else 4] for row in table])
    status, output, errors = cli("init", "posts", "--out", "deep/recipe.yaml")
    assert (status, "test: 90 rows" in errors, "fairattn train deep/recipe.yaml" in output) == (0, True, True)
    data = load_recipe("deep/recipe.yaml").data
    assert (data.text, data.target, data.sensitive) == (("text",), "liked", ("region",))
    assert Path(data.root).resolve() == tmp_path / "posts"

    bert = tiny.save_bert(tmp_path / "bert", num_hidden_layers=4)
    result = train(read_recipe("deep/recipe.yaml", [f"model.name={bert}", "train.epochs=1"]), out="run")
    assert (result.group_labels, len(result.test["groups"])) == ("none", 2)


def test_pictures_by_class_give_a_recipe_that_runs(cli, tmp_path):
    tiny.write_pictures(Path("pictures"), 60)
    tiny.save_dinov2(Path("facebook/dinov2-small"))  # a folder of that name comes before the hub
    assert cli("init", "pictures", "--sensitive", "SITE")[0] == 0
    result = train("recipe.yaml", out="run")
    assert result.record["data"]["classes"] == ["dark", "light"]
    assert result.test["worst_group_accuracy"] == 1


def test_a_hub_data_set_is_named_in_the_recipe(cli, monkeypatch):
    text, liked, _ = zip(*tiny.review_rows(60, 0.8, 0), strict=True)
    rows = datasets.Dataset.from_dict({"review": text, "label": liked})
    monkeypatch.setattr(datasets, "load_dataset", lambda name, subset: {"train": rows})
    assert cli("init", "someone/reviews")[0] == 0
    data = load_recipe("recipe.yaml").data
    assert (data.name, data.root, data.text, data.target) == ("someone/reviews", None, ("review",), "label")


@pytest.mark.parametrize("name", ['a: "b" # c', "null", "x\u2028model: {name: y}", "{[*&!"])
def test_a_columns_name_stays_a_name(name, cli):
    tiny.write_csv(Path("rows.csv"), [["text", name, "sex"], *tiny.review_rows(60, 0.8, 0)])
    assert cli("init", "rows.csv")[0] == 0
    recipe = load_recipe("recipe.yaml")
    assert (recipe.data.target.split(), recipe.data.sensitive) == (name.split(), ("sex",))
    assert "MiniLM" in recipe.model.name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rows.csv"], "each of 'liked', 'region' could be it. Choose with --target"),
        (["rows.csv", "--target", "likd"], "Did you mean 'liked'"),
        (["rows.csv", "--target", "liked", "--out", "rows.csv"], "exists already"),
        (["rows.csv", "--target", "liked", "--sensitive", "id"], "ID"),
        (["other.csv"], "does not exist"),
    ],
)
def test_what_it_cannot_guess_it_asks_for(arguments, message, cli):
    rows = [[n, *row] for n, row in enumerate(tiny.review_rows(600, 0.8, 0))]
    tiny.write_csv(Path("rows.csv"), [["id", "text", "liked", "region"], *rows])
    status, _, errors = cli("init", *arguments)
    assert status == 2
    assert message in errors.splitlines()[-1]
    assert not Path("recipe.yaml").exists()
