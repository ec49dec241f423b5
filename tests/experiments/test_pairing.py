import shutil

import pandas as pd
import pytest

from fairattn import FairattnError
from fairattn.experiments.boards.board import collect


@pytest.fixture
def board(runs, tmp_path):
    for name in ("text", "plain-text"):
        shutil.copytree(runs / name, tmp_path / name, ignore=shutil.ignore_patterns("model", "checkpoints"))
    return tmp_path


def differences(board):
    (found,) = (row["differences"] for row in collect(board)[0]["rows"] if row["differences"])
    return found


def edit(path, change, **options):
    change(pd.read_csv(path, dtype=str)).to_csv(path, index=False, **options)


@pytest.mark.parametrize("name", ["text", "plain-text"])
def test_rows_are_matched_by_id_however_a_spreadsheet_saved_them(name, board):
    wanted = differences(board)
    assert wanted["accuracy"]["value"] != 0
    path = board / name / "predictions.csv"
    edit(path, lambda rows: rows.sort_values("probability_1").iloc[:, ::-1], sep=";", encoding="utf-8-sig")
    assert differences(board) == wanted


def test_runs_that_name_their_rows_otherwise_are_matched_while_they_keep_their_order(board):
    wanted, path = differences(board), board / "text" / "predictions.csv"
    edit(path, lambda rows: rows.assign(id="renamed " + rows.id))
    assert differences(board) == wanted
    edit(path, lambda rows: rows.sort_values("label"))
    with pytest.raises(FairattnError, match="cannot be matched by ID"):
        differences(board)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:40], "has 40 rows, and its run was tested on 53"),
        (lambda rows: rows[:0], "has 0 rows"),
        (lambda rows: rows.assign(prediction=rows.label), "was changed"),
        (lambda rows: rows.assign(label="cat"), "none of its run's classes"),
        (lambda rows: rows.assign(region="north"), "cannot be matched by ID"),
        (lambda rows: rows.drop(columns="id"), "no column 'id'"),
    ],
)
def test_a_file_that_is_no_longer_its_runs_is_refused(change, message, board):
    edit(board / "plain-text" / "predictions.csv", change)
    with pytest.raises(FairattnError, match=message):
        collect(board)
