import numpy as np
import pandas as pd
import pytest

from fairattn import FairattnWarning
from fairattn.experiments.boards.trials import choose_trial
from fairattn.groups.selection import group_score, scores
from fairattn.runs.predictions import write_inferred_groups, write_predictions
from fairattn.runs.result import Result

CLASSES = np.array(["=no", "yes"], dtype=object)
IDS = np.arange(400)
LABELS, PLACE = IDS % 2, IDS // 2  # a row's place in its class
HARD, EASY = 2 * LABELS + (PLACE < 40), 2 * LABELS + PLACE % 2
BIASED, FAIR, COIN = PLACE >= 32, PLACE % 5 > 0, PLACE // 2 % 2 == 0  # the rows that each gets right


@pytest.fixture
def trial(tmp_path):
    def finished(is_right, groups, criterion="worst_inferred_group", **stored):
        folder, predictions = tmp_path / str(len([*tmp_path.iterdir()])), np.where(is_right, LABELS, 1 - LABELS)
        folder.mkdir()
        splits = {"train": (IDS[:3], CLASSES[LABELS[:3]], IDS[:3]), "validation": (IDS, CLASSES[LABELS], groups)}
        write_inferred_groups(folder / "inferred-groups.csv", splits)
        write_predictions(folder / "predictions-validation.csv", IDS, LABELS, np.eye(2)[predictions], CLASSES, {})
        found = scores(predictions, LABELS, groups, HARD) | {"group_score": group_score(predictions, LABELS, groups)}
        selection = {"criterion": criterion, "validation": found | stored}
        on_groups = {"selection": {"criterion": "worst_group", "validation": found}}
        return Result(folder, {"data": {"classes": [*CLASSES]}, "selection": selection, "group_selected": on_groups})

    return finished


@pytest.mark.parametrize("criterion", ["worst_inferred_group", "group_score"])
def test_a_trial_gains_nothing_from_easy_groups_of_its_own(trial, criterion):
    trials = {"biased": trial(BIASED, EASY, criterion), "fair": trial(FAIR, HARD, criterion)}
    own = [run.record["selection"]["validation"][criterion] for run in trials.values()]
    assert own[0] > own[1]
    assert choose_trial(trials) == "fair"
    for file in trials["fair"].path.iterdir():  # as after sorting in a spreadsheet
        pd.read_csv(file).sample(frac=1, random_state=0).to_csv(file, index=False)
    assert choose_trial(trials) == "fair"


@pytest.mark.parametrize("seed", range(5))
def test_the_best_mean_over_all_trials_groups_wins(trial, seed):
    random = np.random.default_rng(seed)
    right, groups = random.random((4, 400)) < 0.8, 2 * LABELS + (random.random((4, 400)) < 0.1)
    means = [np.mean([pd.Series(hits).groupby(part).mean().min() for part in groups]) for hits in right]
    assert choose_trial(dict(enumerate(map(trial, right, groups)))) == np.argmax(means)


@pytest.mark.parametrize("criterion", ["worst_inferred_group", "group_score", "worst_group", "worst_class", "last"])
@pytest.mark.parametrize("groups", [HARD, HARD + (PLACE == 199)], ids=["same groups", "other groups"])
def test_a_trial_at_chance_is_never_preferred(trial, criterion, groups):
    lopsided = (PLACE >= 120) | (LABELS == 1)  # below the coin in its worst class and in any worst group
    trials = {"coin": trial(COIN, groups, criterion), "learned": trial(lopsided, HARD, criterion)}
    assert choose_trial(trials) == choose_trial(trials, on_true_groups=True) == "learned"


def test_stored_scores_serve_where_the_groups_are_the_same_or_not_inferred(trial):
    trials = {"fair": trial(FAIR, HARD), "biased": trial(BIASED, 3 - HARD, worst_inferred_group=0.9)}
    for run in trials.values():
        (run.path / "predictions-validation.csv").unlink()
    assert choose_trial(trials) == "biased"
    trials = {"biased": trial(BIASED, EASY, "accuracy"), "fair": trial(FAIR, HARD, "accuracy")}
    assert (choose_trial(trials), choose_trial(trials, on_true_groups=True)) == ("biased", "fair")


def test_trials_with_different_criteria_go_by_the_worst_class(trial):
    assert choose_trial({"a": trial(FAIR, HARD, "accuracy", accuracy=1), "b": trial(BIASED, HARD)}) == "b"
    assert choose_trial({}) is None


@pytest.mark.parametrize("file", ["inferred-groups.csv", "predictions-validation.csv"])
@pytest.mark.parametrize("lines", [None, 3, 100])
def test_so_do_those_without_whole_files_and_that_is_said(trial, file, lines):
    trials = {"fair": trial(FAIR, HARD), "biased": trial(BIASED, EASY, worst_inferred_group=0)}
    path = trials["biased"].path / file
    if lines is None:
        path.unlink()
    else:
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:lines]))
    with pytest.warns(FairattnWarning, match="compared by their worst class"):
        assert choose_trial(trials) == "biased"
