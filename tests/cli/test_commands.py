import json
import os
import subprocess
import sys

import pytest

from fairattn.runs.result import read_result
from tests import tiny

ROWS = [
    ["y", "guess", "sex", "age"],
    *([n % 2, int(n % 3 > 0), "fm"[n // 2 % 2], "[red]\x1b[2Jold" if n < 40 else "young"] for n in range(80)),
]
AUDIT = ["--label", "y", "--prediction", "guess", "--sensitive", "sex"]


def test_help_and_audit_do_not_import_torch(tmp_path):
    path = tiny.write_csv(tmp_path / "rows.csv", ROWS)
    script = (
        "import sys, atexit, fairattn.cli; atexit.register(lambda: print('torch' in sys.modules)); fairattn.cli.main()"
    )
    for arguments in (["--help"], ["audit", path, *AUDIT], ["cache", "list"], ["recipes"]):
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
        assert done.stdout.split()[-1] == "False"


def test_help_loads_no_numerical_library():
    script = "import sys, fairattn.cli; print({'numpy', 'scipy', 'pandas'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "set()"


def test_audit_prints_json_alone_on_stdout(cli, tmp_path):
    status, output, errors = cli(
        "audit", tiny.write_csv(tmp_path / "rows.csv", ROWS), *AUDIT, "--sensitive", "age", "--json"
    )
    result = json.loads(output)
    assert (status, result["n"], result["positive"], len(result["groups"])) == (0, 80, 1, 4)
    assert result["accuracy"] == sum(row[0] == row[1] for row in ROWS[1:]) / 80
    assert "Warning: Tiny groups" in errors


def test_a_messy_file_audits_like_a_clean_one(cli, tmp_path):
    wanted = cli("audit", tiny.write_csv(tmp_path / "rows.csv", ROWS), *AUDIT, "--json")[1]
    rows = [
        [["FALSE", "TRUE"][y], f"{p},0", f" {sex.upper()}" if n < 9 else sex]
        for n, (y, p, sex, _) in enumerate(ROWS[1:])
    ]
    messy = "\r\n".join(map(";".join, [["Results"], [], [" Y", "Guess", "SEX"], *rows]))
    (tmp_path / "messy.csv").write_bytes(messy.encode("utf-16"))
    assert cli("audit", tmp_path / "messy.csv", *AUDIT, "--json")[1] == wanted


def test_numbers_from_numpy_and_full_width_letters_audit_like_plain_ones(cli, tmp_path):
    wanted = cli("audit", tiny.write_csv(tmp_path / "rows.csv", ROWS), *AUDIT, "--json")[1]
    rows = [[f"{y:.18e}", "０１"[p], {"f": "ｆ"}.get(sex, sex)] for y, p, sex, _ in ROWS[1:]]
    assert cli("audit", tiny.write_csv(tmp_path / "other.csv", [ROWS[0][:3], *rows]), *AUDIT, "--json")[1] == wanted


@pytest.mark.parametrize(("names", "stray"), [("01", ["n/a"] * 9), (["no", "yes"], ["Total"])])
def test_a_stray_label_is_not_made_a_class_silently(names, stray, cli, tmp_path):
    rows = [ROWS[0][:3], *([names[y], names[p], sex] for y, p, sex, _ in ROWS[1:])]
    options = [*AUDIT, "--positive", names[1]]
    assert "unlike" not in cli("audit", tiny.write_csv(tmp_path / "rows.csv", rows), *options)[2]
    rows += [[label, names[0], "f"] for label in stray]
    assert f"'{stray[0]}' is unlike" in cli("audit", tiny.write_csv(tmp_path / "rows.csv", rows), *options)[2]


def test_a_terminal_without_a_labels_letters_still_gets_the_table(tmp_path):
    path = tiny.write_csv(tmp_path / "rows.csv", [ROWS[0][:3], *([y, p, f"{sex}é"] for y, p, sex, _ in ROWS[1:])])
    command = [sys.executable, "-m", "fairattn", "audit", path, *AUDIT]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True)
    assert rb"f\xe9" in done.stdout


def test_users_text_is_neither_markup_nor_terminal_codes(cli, tmp_path):
    _, output, errors = cli("audit", tiny.write_csv(tmp_path / "rows.csv", ROWS), *AUDIT[:-1], "age")
    assert r"[red]\x1b[2Jold" in output
    assert "\x1b" not in output + errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "missing.csv", "--sensitive", "sex"], "missing.csv does not exist"),
        (["train", "celeba/atuo"], "Did you mean 'celeba/auto'"),
        (["train", "celeba/erm", "data.root=nowhere"], "nowhere, which does not exist"),
        (["train", "digits/erm", "model.name=./vit"], "Cannot load the model"),
        (["train", "digits/erm", "--plugin", "none.py"], "not a Python file"),
        (["compare", "digits/erm", "--out", "board", "--seeds", "a"], "whole numbers"),
    ],
)
def test_a_mistake_gives_one_message_and_status_2(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, output, errors = cli(*arguments)
    assert (status, output) == (2, "")
    assert message in errors.splitlines()[-1]
    assert errors.count("Error:") == 1


def test_in_the_demo_auto_clearly_beats_plain_training(cli, tmp_path):
    status, output, _ = cli("demo", "--out", tmp_path / "demo")
    erm, fair = (read_result(tmp_path / "demo" / name).test for name in ("erm", "auto"))
    assert status == 0
    assert fair["intervals"]["worst_group_accuracy"][0] > erm["intervals"]["worst_group_accuracy"][1]
    assert f"{100 * fair['worst_group_accuracy']:.1f}" in output
    assert output.splitlines()[-1].startswith("Verdict: fairer.")
