import bz2
import csv
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairattn import FairattnError, FairattnWarning
from fairattn.data.tables.reader import Table
from fairattn.data.values import canonical, unify
from fairattn.support.text_files import read_lines

HEADER = ["text", "label", "group"]
ROWS = [["café, “fine”", "1", "NA"], ['said "no"; left', "0", "None"], ["two\nlines", "1", "null"]]


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def read(path, names=HEADER):
    return list(Table(path, names).rows(names))


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


CLEAN = as_csv([HEADER, *ROWS])
FRAME = pd.DataFrame(ROWS, columns=HEADER)
FILES = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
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
    "Parquet": FRAME.to_parquet(),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(**{"rows.csv": CLEAN, "__MACOSX/._rows.csv": ""}),
    **{f"pandas' {kind}": FRAME.to_json(orient=kind).encode() for kind in ("columns", "index", "split", "table")},
    "JSON of lists": json.dumps(FRAME.to_dict("list"), indent=1).encode(),
    "a column twice": as_csv([*row, row[1]] for row in [HEADER, *ROWS]).encode(),
    "an unused column twice": as_csv([[*HEADER, "n", "n"], *([*row, 1, 2] for row in ROWS)]).encode(),
    "two files joined": as_csv([HEADER, ROWS[0], ["\ufeffText", *HEADER[1:]], *ROWS[1:]]).encode(),
    "a space after each comma": "\n".join(as_csv([row], quoting=1)[:-1] for row in [HEADER, *ROWS])
    .replace('","', '", "')
    .encode(),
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
    assert Table(tmp_path / "book.xlsx").columns == HEADER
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


@pytest.mark.filterwarnings("error::fairattn.errors.FairattnWarning")
def test_a_quoted_line_with_a_rows_commas_and_words_for_its_label_is_plainly_text(tmp_path):
    (tmp_path / "table").write_text('text,label,group\n"eggs, brown rice, salt\nand more",0,b\n')
    assert read(tmp_path / "table") == [["eggs, brown rice, salt\nand more", "0", "b"]]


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
        (b'text,label,group\na,1,b\n"cut\noff, and', "line 3, opens a quote"),
        (b'text,label,group\n"a "b" and\nmore",1,b', "line 2, opens a quote"),
        ("text,label,group\n、日本,1,b".encode("shift_jis"), "--encoding"),
        (zipped(a="x", b="y"), "Unpack it"),
        (b'// exported\n{"text": "a, b", "label": 1, "group": 2}\n', "JSON below a comment"),
        (gzip.compress(b"text,label,group\n" + b"a,1,b\n" * 9 + b"a" * 1_000_001 + b",1,b\n"), "line 11, has a field"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (b"PAR1 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "Cannot read"),
    ],
    ids=range(17),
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


@pytest.mark.parametrize(
    ("start", "packer"), [("", gzip), ('"', gzip), ('{"text": "', gzip), ('"a\n",', gzip), ('"', lzma), ("", bz2)]
)
def test_a_huge_field_or_row_in_a_packed_file_is_refused_in_little_memory(start, packer, tmp_path):
    head = '{"text": "a"}\n' if "{" in start else "text,label,group\na,1,b\n"
    piece = {'"': "words,1,b\n", '"a\n",': '"' + "a" * 5000 + '\n",'}.get(start, "words")
    block = packer.compress((piece * (2**19 // len(piece))).encode())
    # Its damaged end, after 100 MB, is never reached.
    (tmp_path / "table").write_bytes(packer.compress((head + start).encode()) + block * 200 + block[:20])
    tracemalloc.start()
    with pytest.raises(FairattnError, match=r"more than [18],000,000 characters"):
        list(Table(tmp_path / "table", encoding="utf-8").whole_rows())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60 * 2**20


def test_a_guessed_encoding_is_said_and_a_named_one_is_used(tmp_path):
    path = tmp_path / "table"
    path.write_bytes(("text,label\n" + "plain,0\n" * 20_000 + "хороший фильм,1\n").encode("cp1251"))
    with pytest.warns(FairattnWarning, match=r"read as Windows-1252.*data\.encoding"):
        Table(path)
    assert Table(path, encoding="windows-1251").read_columns(["text"])[0][-1] == "хороший фильм"
    with pytest.raises(FairattnError, match="is no encoding"):
        Table(path, encoding="rot13")


@settings(max_examples=150)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), st.sampled_from(["", "-sig", "16"]))
def test_any_unicode_comes_back(tmp_path_factory, text, kind):
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_bytes(f"text\n{text}".encode(f"utf-{kind}" if "16" in kind else f"utf-8{kind}"))
    assert "".join(read_lines(path)) == f"text\n{text}"


def test_a_cell_that_says_a_columns_name_is_no_header(tmp_path):
    (tmp_path / "table").write_text("body,kind\nhello,photo\nhi,text\nbye,photo\n")
    assert Table(tmp_path / "table", ["text"]).columns == ["body", "kind"]


def test_rows_carry_the_lines_on_which_they_begin(tmp_path):
    (tmp_path / "table").write_text('Title\n\ntext,label\n"a\nb",1\n\nc,0\n')
    assert list(Table(tmp_path / "table").numbered_rows(["label"])) == [(4, ["1"]), (7, ["0"])]


PIECES = [*"ab1 ,;\t\"\n|é'", "text", "label", "a, b, c, d\n", "a;b;c\n", '\t"']
CELL = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
@settings(max_examples=300)
@given(
    st.lists(st.tuples(CELL, st.sampled_from("01"), CELL), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([HEADER, []]),
)
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter, encoding, quoting, expected):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(as_csv([HEADER, *rows], delimiter=delimiter, quoting=quoting).encode(encoding))
    table = Table(path, expected)
    assert list(table.rows(HEADER)) == [list(row) for row in rows]
    assert table.read_columns(HEADER) == [list(column) for column in zip(*rows, strict=True)]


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
