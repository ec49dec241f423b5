"""A run's own rows are known again, and their near copies and people do not pass for new ones."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairattn
from fairattn.data.inputs import Items, Texts
from fairattn.data.splits.parts import Split
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.split_audit import both_ways
from fairattn.workflows.trained_run import TrainedRun
from tests import tiny
from tests.data.made_up import sentences, texts

TEMPLATE = sentences(1, 9)[0]
ROWS = pd.DataFrame({"text": sentences(160), "liked": [0, 1] * 80, "patient_id": np.arange(160) // 2})
ROWS.loc[:13, "text"] = [f"{TEMPLATE} {n}" for n in range(14)]
STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, bert_folder):
    folder = tmp_path_factory.mktemp("unseen")
    ROWS.to_csv(folder / "rows.csv", index=False)
    recipe = tiny.text_recipe(folder / "rows.csv", bert_folder)
    recipe["data"] |= {"sensitive": [], "test_share": 0.3}
    fairattn.train(recipe, out=folder / "run")
    return folder / "run"


def is_tested(run):
    return ROWS.index.isin([int(name.split(":")[1]) - 1 for name in pd.read_csv(run / "predictions.csv").id])


def evaluated(run, rows, path, *changes):
    rows.to_csv(path, index=False)
    return texts(TrainedRun(run).labelled_rows(path, changes))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_near_copies_and_the_same_people_are_left_out(is_recorded, trained, tmp_path):
    run, is_new = shutil.copytree(trained, tmp_path / "run"), is_tested(trained)
    if not is_recorded:
        shutil.rmtree(run / "checkpoints")
    near = ROWS.assign(text=ROWS.text + " too", patient_id=np.arange(160) + 500)
    is_kept = is_new | (ROWS.index < 14)  # a template makes no copies
    assert evaluated(run, near, tmp_path / "near.csv") == near.text[is_kept].tolist()
    later = ROWS.assign(text=sentences(160, 1)).rename(columns={"patient_id": "PatientID"})
    assert evaluated(run, later, tmp_path / "later.csv") == later.text[is_new].tolist()
    assert len(evaluated(run, later, tmp_path / "later.csv", "data.split_by=false")) == 160
    with pytest.raises(fairattn.FairattnError, match=r"share a value of 'PatientID'.*data\.split_by=false"):
        evaluated(run, later[~is_new], tmp_path / "later.csv")
    with pytest.warns(fairattn.FairattnWarning, match="linked by 'patient_id', which these lack"):
        evaluated(run, later.drop(columns="PatientID"), tmp_path / "later.csv")


def test_so_does_a_repair_which_hands_on_what_the_original_saw(trained, bert_folder, tmp_path):
    fresh = pd.DataFrame({"text": sentences(80, 2), "liked": [0, 1] * 40, "patient_id": np.arange(80) + 500})
    old = ROWS[~is_tested(trained) & (ROWS.index >= 14)]
    rows = pd.concat([fresh, old.assign(text=old.text + " too", patient_id=old.index + 900)])
    rows.text = rows.text.where(np.arange(len(rows)) >= 80, rows.text + " the film was so very good")
    settings = ["model.classes=[0,1]", f"model.encoder={bert_folder}"]
    result = fairattn.repair(trained, rows, target="liked", input="text", settings=settings, out=tmp_path / "repair")
    assert result.record["data"]["dropped"] == {"rows of a unit that the model was trained or chosen on": len(old)}
    assert rows_seen_by(result.path).likeness(Texts([(f"{text} now",) for text in old.text], 1))[1].all()


def test_a_template_in_the_test_rows_is_counted_and_said(trained, cli, tmp_path):
    count = int(is_tested(trained)[:14].sum())
    assert json.loads((trained / "result.json").read_text())["data"]["test_rows_like_training"] == count > 0
    assert f"though {count} look like rows that did" in (trained / "report.html").read_text()
    rows = [*(f"{TEMPLATE} x{n}" for n in range(6)), *sentences(114, 4)]
    pd.DataFrame({"text": rows, "liked": np.arange(120) < 6}).to_csv(tmp_path / "new.csv")
    assert "6 of the 120 test rows look like" in " ".join(cli("evaluate", trained, tmp_path / "new.csv")[2].split())


def test_the_figures_come_both_ways_where_they_differ():
    labels, is_alike = np.arange(100) % 2, np.arange(100) < 60
    rows = Split(Items(["text"] * 100, "text"), np.arange(100), labels, {})
    chances = np.eye(2)[np.where(np.arange(100) < 80, labels, 1 - labels)]
    (message,) = both_ways(rows, is_alike, chances, ["0", "1"], "1")
    assert re.match("60 of the 100 .* other 40 rows, the accuracy is 50.0% in place of 80.0%", message)
    assert both_ways(rows, is_alike, np.eye(2)[labels], ["0", "1"], "1") == []


def test_the_test_rows_are_found_after_the_table_was_sorted_and_grew(trained, tmp_path):
    run, wanted = TrainedRun(trained), ROWS[is_tested(trained)]

    def found(rows):
        rows.sort_values("text").to_csv(tmp_path / "rows.csv", index=False)
        return run.test_rows([f"data.root={tmp_path / 'rows.csv'}"])

    test = found(pd.concat([ROWS, ROWS[:50], ROWS.assign(text=sentences(160, 3))]))
    assert (texts(test), test.labels.tolist()) == (wanted.text.tolist(), wanted.liked.tolist())
    for rows in (ROWS.drop(wanted.index[:1]), pd.concat([ROWS, wanted[:1].assign(liked=1 - wanted.liked)])):
        with pytest.raises(fairattn.FairattnError, match="test rows are no longer those of"):
            found(rows)


def test_the_stored_record_of_seen_rows_is_read():
    seen = rows_seen_by(STORED / "seen-1")
    rows = [(text,) for text in (*sentences(2), f"{sentences(2)[1]} too", *sentences(1, 1))]
    is_seen, alike = seen.likeness(Texts(rows, 1))
    assert (is_seen.tolist(), alike.tolist(), list(seen.people)) == ([1, 1, 0, 0], [1, 1, 1, 0], ["patient_id"])
