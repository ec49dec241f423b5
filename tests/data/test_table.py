import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairattn import FairattnError, FairattnWarning
from fairattn.data.table_reader import Table
from fairattn.data.values import canonical, unify

HEADER = ["text", "label", "group"]
ROWS = [["café, “fine”", "1", "NA"], ['said "no"; left', "0", "None"], ["two\nlines", "1", "null"]]


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def read(path, names=HEADER):
    return list(Table(path, names).rows(names))


CLEAN = as_csv([HEADER, *ROWS])
FILES = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "semicolons": as_csv([HEADER, *ROWS], delimiter=";").encode(),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t").encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "title": ("Export of 3 May, by label\n\n" + CLEAN).encode(),
    "padded title": ("Export,,\n" + CLEAN).encode(),
    "separator hint": ("sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";")).encode(),
    "empty rows": as_csv([HEADER, [], ROWS[0], ["", " ", ""], *ROWS[1:], []]).encode(),
    "other case": as_csv([[" Text", "LABEL ", "Group\xa0"], *ROWS]).encode(),
    "index column": as_csv([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]).encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "JSONL": "\n\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS).encode("utf-8-sig"),
    "JSON": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1).encode(),
    "Parquet": pd.DataFrame(ROWS, columns=HEADER).to_parquet(),
}


@pytest.mark.parametrize("kind", FILES)
def test_ordinary_files_read_like_clean_ones(kind, tmp_path):
    (tmp_path / "table").write_bytes(FILES[kind])
    assert read(tmp_path / "table") == ROWS
    assert Table(tmp_path / "table").has("label")  # also with no names to look for


def test_a_workbooks_table_is_found_among_its_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("data")
    for row in (["Export"], [], HEADER, *ROWS):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx") == ROWS
    book.copy_worksheet(sheet)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(FairattnError, match="ambiguous: the sheets"):
        read(tmp_path / "book.xlsx")


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_lone_quote_swallows_no_rows(delimiter, tmp_path):
    rows = [['"open', "1", "a"], ['a 5" disk', "0", "b"], ['"quoted" start', "1", "a"], ['"last', "0", "b"]]
    (tmp_path / "table").write_text("\n".join(delimiter.join(row) for row in [HEADER, *rows]))
    assert read(tmp_path / "table") == rows


def test_two_lone_quotes_that_could_be_one_field_are_reported(tmp_path):
    (tmp_path / "table").write_text('text,label,group\n"open,1,a\nclose",0,b\n')
    with pytest.warns(FairattnWarning, match="lines 2 to 3"):
        assert len(read(tmp_path / "table")) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><p>Sign in", "web page"),
        (b"text,lable,group\na,1,b", "no column 'label'. Did you mean 'lable'"),
        (b"text,label,label,group\na,1,0,b", "2 columns named 'label'"),
        (b"text,label,group\na,1,b\nwell, then,1,b", "line 3, has 4 fields"),
        (b"text,label,group\ncaf\xc3\xa9,1,b\ncaf\xe9,1,b", "another encoding"),
        (b'{"text": "a"}\n{"text": ', "line 2, is not JSON"),
        (b"text,label,group\n" + b"a" * 1_000_001 + b",1,b", "1,000,000"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "Cannot read"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_says_why(content, message, tmp_path):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(FairattnError, match=message):
        read(tmp_path / "table")


def test_one_value_has_one_name():
    assert {canonical(value) for value in (1, 1.0, True, "1", " 1.0 ", "1,0", "TRUE", "true", "+1")} == {"1"}
    assert [canonical(value) for value in ("NA", "None", "null", "007", "1,000", "0,5", "10")] == [
        "NA",
        "None",
        "null",
        "007",
        "1,000",
        "0.5",
        "10",
    ]
    assert {canonical(value) for value in ("", "  ", None, float("nan"))} == {None}
    assert [column.tolist() for column in unify(["Cat", "cat ", "dog"], ["cat", "", "CAT"])] == [
        ["cat", "cat", "dog"],
        ["cat", None, "cat"],
    ]


CELL = st.text(st.sampled_from("ab1 ,;\t\"\n|é'"), max_size=8).map(lambda text: f"x{text}")


@pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
@settings(max_examples=200)
@given(
    st.lists(st.tuples(CELL, st.sampled_from("01"), CELL), min_size=1, max_size=6),
    st.sampled_from(",;"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter, encoding, quoting):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(as_csv([HEADER, *rows], delimiter=delimiter, quoting=quoting).encode(encoding))
    assert read(path) == [list(row) for row in rows]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(st.sampled_from(list(FILES.values())), st.integers(0, 2000), st.integers(0, 30), st.binary(max_size=6))
def test_a_damaged_file_gives_rows_or_a_clear_error(tmp_path_factory, content, place, length, junk):
    path, place = tmp_path_factory.getbasetemp() / "damaged", place % len(content)
    path.write_bytes(content[:place] + junk + content[place + length :])
    try:
        assert all(len(row) == 3 for row in read(path))
    except FairattnError as error:
        assert str(path) in str(error)
