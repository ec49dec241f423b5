"""Cells and headers that are easy to take for something else: each is read right, or refused with a fix that works."""

import json
import warnings
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import fairattn
from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.guess import guess_data
from fairattn.data.loading import load_splits, read_parts
from fairattn.data.splits.assemble import labelled_rows
from fairattn.data.tables.reader import Table
from fairattn.data.values import as_values
from fairattn.errors import warn
from fairattn.reports import plots
from fairattn.runs.upgrade.labels import with_earlier_labels
from tests.data.made_up import opened, sizes, texts

ROWS = 120
NAMES = ["billing", "delivery", "login"]
RANDOM = np.random.default_rng(0)
TEXTS = [" ".join(map("".join, RANDOM.choice(list("abcdefghijklmnop"), (4, 6)))) for _ in range(ROWS)]
STATES = RANDOM.integers(2, size=(ROWS, 3))
LISTS = [[name for name, state in zip(NAMES, row, strict=True) if state] for row in STATES]
GUESSES = STATES ^ (RANDOM.random(STATES.shape) < [0.05, 0.2, 0.4])


def saved(folder, kind="csv", **columns):
    frame, path = pd.DataFrame(columns), folder / f"rows.{kind}"
    if kind == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{kind.replace('xlsx', 'excel')}")(path, index=False)
    return path


def read(folder, cells, kind="csv", **keys):
    """The splits of a table with these labels, repeated to its length."""
    columns = {"text": TEXTS, "label": (cells * ROWS)[:ROWS]}
    if kind != "frame":
        return opened(saved(folder, kind, **columns), **keys)[0]
    rows = {"train": pd.DataFrame(columns)}
    return load_splits(DataConfig(**guess_data(rows, given=keys)[0]), rows)


def by_row(splits):
    found = {text: row for _, split in splits.items() for text, row in zip(texts(split), split.labels, strict=True)}
    return [found[text].tolist() if text in found else None for text in TEXTS]


@pytest.fixture
def audited(cli, tmp_path):
    def audit(*options, kind="csv", **columns):
        status, out, errors = cli("audit", saved(tmp_path, kind, **columns), "--sensitive", "who", "--json", *options)
        assert status == 0, errors
        return json.loads(out)

    return audit


CLASSES = {
    "ranges": ["(0, 2)", "(8, 12)", "(25, 32)", "(60, 100)"],
    "ranges that touch": [f"[{age}, {age + 5}]" for age in range(0, 70, 5)],
    "open ranges": ["(-inf, 18)", "(18, 60)", "(60+)"],
    "compound names": ["(young, happy)", "(young, sad)", "(old, sad)"],
    "triples": ["(1, 2, 3)", "(1, 5, 6)"],
    "words that never part": ["[low, mid]", "[high, top]"],
    "codes": ["250.0", "250.00", "345.1", "345.10"],
    "a padded code alone": ["345.10", "401.9"],
    "versions": ["3.10", "3.11", "3.12"],
    "a code and its chapter": ["250", "250.0", "345.1"],
    "half stars": ["1", "1.5", "2", "2.5", "3", "3.5", "5"],
}


@pytest.mark.parametrize(("name", "kind"), list(zip(CLASSES, cycle(["csv", "jsonl", "xlsx", "parquet", "frame"]))))
def test_classes_stay_as_they_are_written(name, kind, tmp_path):
    splits, cells = read(tmp_path, CLASSES[name], kind), (CLASSES[name] * ROWS)[:ROWS]
    assert [splits.classes[code] for code in by_row(splits)] == cells


@pytest.mark.parametrize("name", CLASSES)
def test_an_audit_keeps_them_apart_as_classes_and_as_groups(name, audited):
    labels, predictions, groups = np.random.default_rng(1).choice(CLASSES[name], (3, 400))
    found = audited("--positive", CLASSES[name][0], label=labels, prediction=predictions, who=groups)
    assert found["accuracy"] == (labels == predictions).mean()
    assert {group["name"] for group in found["groups"]} == {f"who={group}" for group in groups}
    kept = audited("--positive", labels[0], "--where", f"who={groups[0]}", label=labels, prediction=labels, who=groups)
    assert kept["n"] == (groups == groups[0]).sum()


def test_numbers_that_programs_write_in_different_ways_are_one_class(audited):
    grades = np.resize([1, 2.5, 4], ROWS)
    assert audited(label=[f"{n:.2f}" for n in grades], prediction=grades, who=STATES[:, 0])["accuracy"] == 1
    assert (as_values(["1", "2.5"]), as_values(["345.1", "345.10"])) == ([1, 2.5], ["345.1", "345.10"])


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "frame"])
def test_real_pairs_of_bounds_are_classes(kind, tmp_path):
    assert len(read(tmp_path, [[0, 18], [18, 60], [60, 99]], kind).classes) == 3


@pytest.mark.parametrize("written", [";".join, lambda codes: f"[{', '.join(codes)}]", json.dumps])
def test_codes_stay_apart_in_lists(written, tmp_path):
    codes = np.array(["250.0", "345.1", "345.10"])
    splits = read(tmp_path, [written(codes[row == 1].tolist()) for row in STATES])
    assert (splits.classes, by_row(splits)) == (tuple(codes), STATES.tolist())


def test_a_decimal_comma_joins_no_labels_unasked(tmp_path):
    assert read(tmp_path, ["1", "1,5", "4,5", "5"]).classes == ("1", "1.5", "4.5", "5")
    grades = ["1", "1,3", "2", "2,3", "3"]
    with pytest.raises(FairattnError, match=r"ambiguous.*'1,3'.*data\.separator=','.*data\.separator=false"):
        read(tmp_path, grades)
    assert read(tmp_path, grades, separator=",").classes == ("1", "2", "3")
    assert read(tmp_path, grades, separator=False).classes == ("1", "1.3", "2", "2.3", "3")


@pytest.mark.parametrize(
    ("kind", "written", "gap"),
    [
        ("frame", list, np.nan),
        ("frame", np.array, np.nan),
        ("jsonl", list, None),
        ("parquet", list, None),
        ("csv", json.dumps, None),
        ("csv", str, -1),
        ("csv", lambda row: str(np.array(row)), np.nan),
        ("xlsx", lambda row: str(list(np.array(row))), np.nan),
    ],
)
def test_a_gap_in_a_one_hot_list_is_unknown(kind, written, gap, tmp_path):
    rows, wanted = STATES.tolist(), STATES.copy()
    rows[3][1], wanted[3, 1] = gap, -1
    splits = read(tmp_path, list(map(written, rows)), kind)
    assert (splits.classes, by_row(splits)) == (("0", "1", "2"), wanted.tolist())


@pytest.mark.parametrize("annotators", [2, 3])
@pytest.mark.parametrize("names", [("bad", "good"), (0, 1)])
def test_annotators_who_disagree_make_no_labels_unasked(names, annotators, tmp_path):
    def with_votes(votes, **keys):
        cells = [[{"vote": names[vote], "by": n} for n, vote in enumerate(row[:annotators])] for row in votes]
        return read(tmp_path, cells, "jsonl", target="label.vote", **keys)

    assert by_row(with_votes(STATES[:, [0, 0, 0]])) == STATES[:, 0].tolist()
    with pytest.raises(FairattnError, match=r"annotators who disagree.*majority.*data\.separator=brackets"):
        with_votes(STATES)
    assert with_votes(STATES, separator="brackets").is_multi_label


@pytest.mark.parametrize("written", [json.dumps, lambda row: str([{"label": vote} for vote in row])])
def test_nor_do_plain_lists_of_votes_or_records(written, tmp_path):
    with pytest.raises(FairattnError, match="Give a column with each row's class"):
        read(tmp_path, [written([NAMES[vote] for vote in row]) for row in STATES], target="label")


def test_lists_of_shares_are_no_labels(tmp_path):
    with pytest.raises(FairattnError, match="lists votes or scores"):
        read(tmp_path, ["[0.9, 0.1, 0.0]", "[0.2, 0.7, 0.1]"])


@pytest.mark.parametrize("step", [1, -1])
def test_a_list_of_one_is_its_label_in_whichever_row_it_stands(step, tmp_path):
    assert read(tmp_path, ["a", "b", '{"choices": ["b"]}', "['a']"][::step]).classes == ("a", "b")


def test_objects_that_each_name_a_label_are_labels(tmp_path):
    cells = [[{"name": name} for name in names] or [{"name": "other"}] for names in LISTS]
    assert [row[:3] for row in by_row(read(tmp_path, cells, "jsonl", target="label.name"))] == STATES.tolist()


@pytest.mark.parametrize(("kind", "written"), [("csv", json.dumps), ("xlsx", str), ("jsonl", dict), ("frame", dict)])
def test_label_studios_choices_are_labels(kind, written, tmp_path):
    cells = [written({"choices": names}) if names[1:] else next(iter(names), None) for names in LISTS]
    splits = read(tmp_path, cells, kind)
    assert (list(splits.classes), by_row(splits)) == (NAMES, [row.tolist() if row.any() else None for row in STATES])


def test_a_row_for_each_label_is_refused_and_copies_with_noisy_labels_are_not(tmp_path):
    text, label = zip(*((text, name) for text, names in zip(TEXTS, LISTS, strict=True) for name in names), strict=True)
    with pytest.raises(FairattnError, match=r"inputs are in several rows.*one row.*data\.separator=false"):
        opened(saved(tmp_path, text=text, label=label))
    assert list(opened(tmp_path / "rows.csv", separator=False)[0].classes) == NAMES
    assert opened(saved(tmp_path, text=TEXTS * 3, label=STATES.ravel()))[0].classes == ("0", "1")


@pytest.mark.parametrize("form", ["columns", "shares", "lists", "one share"])
@pytest.mark.parametrize("is_one_file", [False, True])
def test_withheld_test_labels_leave_the_split_out(form, is_one_file, tmp_path):
    frame = pd.DataFrame(STATES, columns=NAMES).astype(str).assign(text=TEXTS, label=list(map(";".join, LISTS)))
    frame.loc[90:, [*NAMES, "label"]] = "-1"
    keys = {
        "columns": {"labels": NAMES},
        "shares": {"labels": NAMES, "bins": dict.fromkeys(NAMES, 0.5)},
        "lists": {"target": "label"},
        "one share": {"target": "login", "bins": {"login": 0.5}},
    }[form]
    if is_one_file:
        frame.assign(split=["train"] * 90 + ["test"] * 30).to_csv(tmp_path / "rows.csv", index=False)
    else:
        frame[:90].to_csv(tmp_path / "train.csv", index=False)
        frame[90:].to_csv(tmp_path / "test.csv", index=False)
    splits, said = opened(tmp_path, **keys)
    assert (sum(sizes(splits)), "30 test rows are withheld" in said) == (90, True)


@pytest.mark.parametrize(
    "written",
    [lambda names: str(np.array(names)), lambda names: str(tuple(names)), lambda names: f"{{{','.join(names)}}}"],
)
def test_listed_groups_are_the_same_however_they_are_printed(written, audited, tmp_path):
    true, guessed, cells = STATES[:, 0], GUESSES[:, 0], [written(names[:: (-1) ** n]) for n, names in enumerate(LISTS)]
    members = {f"who:{name}": column for name, column in zip(NAMES, STATES.T, strict=True)}
    with warnings.catch_warnings(action="ignore"):
        wanted = fairattn.audit(true, guessed, sensitive=members, each=True)
        from_text = fairattn.audit(true, guessed, sensitive=pd.DataFrame({"who": cells}))
    assert from_text.by_column == wanted.by_column
    found = audited(label=true, prediction=guessed, who=cells)
    assert [group["n"] for group in found["groups"]] == [group.n for group in wanted.groups]
    assert audited("--where", "who=login", label=true, prediction=guessed, who=cells)["n"] == STATES[:, 2].sum()
    train = opened(saved(tmp_path, text=TEXTS, label=true, who=cells), sensitive="who")[0].train
    combinations = [" & ".join(LISTS[TEXTS.index(text)]) or "none listed" for text in texts(train)]
    assert train.sensitive["who"].tolist() == combinations


def test_joined_groups_overlap_only_where_each_is_a_group_alone(audited):
    for cells, count in ((["a", "b", "a;b"], 4), (["f|young", "f|old", "m|old"], 3)):
        assert len(audited(label=STATES[:, 0], prediction=GUESSES[:, 0], who=cells * 40)["groups"]) == count


@pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
@pytest.mark.parametrize("pattern", ["prediction_{}", "{}_pred", "Predicted {}", "{}"])
def test_tables_of_labels_are_paired_by_name(pattern, audited):
    true, columns = pd.DataFrame(STATES, columns=NAMES).add_prefix("is_"), list(map(pattern.format, NAMES))
    guessed, wanted = pd.DataFrame(GUESSES, columns=columns).iloc[:, ::-1], (STATES == GUESSES).mean(0).tolist()
    assert [one.accuracy for one in fairattn.audit(true, guessed, sensitive=None).labels.values()] == wanted
    flags = [f"--label={name}" for name in true] + [f"--prediction={name}" for name in guessed]
    assert [one["accuracy"] for one in audited(*flags, **true, **guessed, who="a")["labels"].values()] == wanted


@pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
def test_names_that_do_not_pair_are_refused_and_arrays_go_by_position():
    true, guessed = pd.DataFrame(STATES, columns=NAMES), pd.DataFrame(GUESSES, columns=["bill", "ship", "login"])
    with pytest.raises(FairattnError, match=r"which of the columns.*to_numpy"):
        fairattn.audit(true, guessed, sensitive=None)
    found = fairattn.audit(true, guessed.to_numpy(), sensitive=None).labels
    assert [one.accuracy for one in found.values()] == (STATES == GUESSES).mean(0).tolist()


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_title_as_wide_as_the_table_is_no_header(kind, tmp_path):
    def titled(*header):
        return saved(tmp_path, kind, **{"Export of": [header[0], *TEXTS], "3 May": [header[1], *STATES[:, 0]]})

    assert by_row(opened(titled("text", "label"))[0]) == STATES[:, 0].tolist()
    with pytest.raises(FairattnError, match=r"'review', 'liked' could be its header.*--target"):
        opened(titled("review", "liked"))
    assert by_row(opened(titled("review", "liked"), target="liked")[0]) == STATES[:, 0].tolist()


@pytest.mark.parametrize(("first", "cell"), [("short", "{0}, {0} again"), ("a; b", "{0}; b"), ("2,5", "{1},5")])
def test_one_column_is_not_split_where_its_cells_share_a_separator(first, cell, tmp_path):
    cells = [first, *(cell.format(text, number) for number, text in enumerate(TEXTS))]
    (tmp_path / "rows.csv").write_text("\n".join(["review", *cells]))
    table = Table(tmp_path / "rows.csv")
    assert (table.columns, table.read_columns(["review"])) == (["review"], [cells])


def test_no_message_or_plot_passes_on_a_terminal_code():
    name = "red\x1b[31m\x07"
    with warnings.catch_warnings(record=True, action="always") as said:
        warn(name)
        svg = plots.as_svg(plots.new_axes(name, "", (1, 1))[0])
    shown = [str(FairattnError(name)), *(str(warning.message) for warning in said)]
    assert (shown, "\x1b" in svg) == ([r"red\x1b[31m\x07"] * 2, False)


@pytest.mark.parametrize(
    ("cells", "classes", "are_labels"),
    [  # as release 98c4dcb read them
        (["345.1", "345.10", "250.0", "250.00"], ("250", "345.1"), False),
        (["345.1;250.0", "345.10", "250.00"], ("250", "345.1"), True),
        (["(0, 2)", "(8, 12)"], ("0", "2", "8", "12"), True),
        (["1", "1,5", "4,5", "5"], ("1", "4", "5"), True),
        (["[1, NaN, 0]", "[0, 0, 0]", "[1, 0, 1]"], ("0", "1", "nan"), True),
        (["[1, 0, 0]", "[0, 1, 1]"], ("0", "1", "2"), True),
        (['{"choices": ["a", "b"]}', "a"], ("a", '{"choices": ["a", "b"]}'), False),
    ],
)
def test_an_earlier_run_keeps_its_classes_and_groups(cells, classes, are_labels, tmp_path):
    groups = ["['b', 'a']", "['a']", "2.10", "2.1"]
    path = saved(tmp_path, text=TEXTS, label=(cells * ROWS)[:ROWS], who=groups * 30)
    config = DataConfig(name="table", root=str(path), text="text", target="label", sensitive="who")
    with warnings.catch_warnings(action="ignore"):
        rows = labelled_rows(*with_earlier_labels(read_parts(config), config))
    train = rows.parts["train"]
    assert (rows.label_names if are_labels else tuple(sorted(set(train.labels)))) == classes
    assert train.sensitive["who"][:4].tolist() == [*groups[:2], "2.1", "2.1"]
