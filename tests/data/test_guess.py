import pytest

from fairattn import FairattnError, FairattnWarning
from fairattn.data import survey
from fairattn.data.guess import guess_data
from tests import tiny

COLUMNS = {
    "few": lambda n: "abc"[n % 3],
    "binary": lambda n: n % 2,
    "many": lambda n: f"kind{n % 300}",
    "sorted": lambda n: n // 1100,
    "sexes": lambda n: "FM"[n // 2 % 2],
    "races": lambda n: ["White", "Black", "Asian"][n // 2 % 3],
    "ids": lambda n: n,
}


def guessed(tmp_path, columns, **options):
    rows = [[f"a short life, number {n}", *(COLUMNS[kind](n) for kind in columns.values())] for n in range(1200)]
    return guess_data(str(tiny.write_csv(tmp_path / "rows.csv", [["bio", *columns], *rows])), **options)[0]


@pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
@pytest.mark.parametrize(
    ("columns", "target", "sensitive"),
    [
        ({"gender": "binary", "job": "few"}, "job", ["gender"]),
        ({"gender": "sexes", "label": "many"}, "label", ["gender"]),
        ({"gender": "sexes", "job": "sorted"}, "job", ["gender"]),
        ({"g": "sexes", "hired": "binary"}, "hired", ["g"]),
        ({"target": "races", "hateful": "binary"}, "hateful", ["target"]),
        ({"gender_label": "binary", "job": "few", "row_id": "ids"}, "job", ["gender_label"]),
        ({"isFemale": "binary", "job": "few"}, "job", ["isFemale"]),
        ({"sex": "sexes"}, "sex", []),
    ],
)
def test_the_target_is_no_demographic_while_there_is_another(columns, target, sensitive, tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLED_ROWS", 1000)
    section = guessed(tmp_path, columns)
    assert (section["text"], section["target"], section["sensitive"]) == (["bio"], target, sensitive)


def test_every_guess_is_printed_and_what_was_chosen_is_no_guess(tmp_path, capsys):
    guessed(tmp_path, {"job": "few", "race": "races"}, target="JOB")
    assert capsys.readouterr().err.splitlines() == [
        "Input: 'bio' (a guess; --input chooses)",
        "Target: 'job'",
        "Sensitive: 'race' (a guess; --sensitive chooses)",
    ]


def test_a_target_with_hundreds_of_values_names_the_flags(tmp_path):
    with pytest.warns(FairattnWarning, match=r"300 values.*--target.*data\.bins\.label"):
        guessed(tmp_path, {"label": "many"})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"job": "few", "hired": "binary"}, {}, "each of 'job', 'hired' could be it. Choose with --target"),
        ({"sex": "sexes", "race": "races"}, {}, "Choose with --target"),
        ({"gender": "sexes", "profession": "many"}, {}, "Choose with --target"),
        ({"row": "ids"}, {}, "no column seems to be it. Choose with --target"),
        ({"job": "few"}, {"target": "bio"}, "no column seems to be it. Choose with --input"),
        ({"job": "few"}, {"given": {"root": "other.csv"}}, "named twice"),
        ({"job": "few"}, {"given": {"split_colum": "job"}}, "Did you mean"),
    ],
)
def test_what_cannot_be_guessed_names_its_flag(columns, options, message, tmp_path):
    with pytest.raises(FairattnError, match=message):
        guessed(tmp_path, columns, **options)
