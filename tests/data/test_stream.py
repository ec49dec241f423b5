"""Which inputs `predict` finds in a file, and how it names them."""

import pytest

from fairattn import FairattnWarning
from fairattn.data import stream
from tests import tiny


def found(path, **options):
    return {
        name.removeprefix(f"{path.name}:"): text for name, (text,) in stream.texts([str(path)], ["text"], **options)
    }


@pytest.mark.parametrize(
    "lines",
    [
        ["she wrote back", "he sent a letter", "text", "no answer"],
        ["well, no", "call, text", "yes, please", "maybe"],
        ['"it was', "a fine day", 'she said"'],
        ["one\ttwo", "three;four", "[five]"],
    ],
)
def test_each_line_of_a_text_file_is_one_input(lines, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(lines))
    assert found(tmp_path / "a.txt") == {str(number): line for number, line in enumerate(lines, start=1)}


def test_an_empty_text_shifts_no_id(tmp_path):
    (tmp_path / "a.csv").write_text('text\nfirst\n""\n\n"on two\nlines"\nlast, with a comma\n')
    assert found(tmp_path / "a.csv") == {"2": "first", "3": "", "5": "on two\nlines", "7": "last, with a comma"}


def test_lines_inside_quoted_texts_are_neither_rows_nor_a_header(tmp_path):
    texts = [f"Dear all,\ntext,label,more,still more\nletter {number}" for number in range(5)]
    path = tiny.write_csv(tmp_path / "a.csv", [["text", "label"], *([text, 1] for text in texts)])
    assert list(found(path).values()) == texts


def test_a_named_encoding_is_used(tmp_path):
    (tmp_path / "a.txt").write_bytes("καλή ταινία\n".encode("cp1253"))
    assert found(tmp_path / "a.txt", encoding="cp1253") == {"1": "καλή ταινία"}


def test_an_id_column_without_a_table_is_named_as_unused(tmp_path):
    with pytest.warns(FairattnWarning, match="--id"):
        assert len(list(stream.texts(["a typed text"], ["text"], "key"))) == 1
    with pytest.warns(FairattnWarning, match="--id"):
        assert len(list(stream.pictures([str(tiny.write_pictures(tmp_path, 2))], 8, id_column="key"))) == 2
