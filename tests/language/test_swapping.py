import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairattn import FairattnWarning
from fairattn.language.words import GENDER, WordList, read_pairs


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("She's the MAN, and Mr. Sherman is there.", "He's the WOMAN, and Mrs. Sherman is there."),
        ("I told her that her book is his.", "I told him that his book is hers."),
        ("His wife saw him.", "Her husband saw her."),
        ("She told HIM: the man's theme is her own.", "He told HER: the woman's theme is his own."),
        ("Thank her!", "Thank him!"),
    ],
)
def test_whole_words_are_swapped_in_their_case_and_grammar(text, wanted):
    assert GENDER.swapped(text, 1) == wanted
    assert GENDER.swapped(wanted, 1) == text


@given(st.lists(st.sampled_from(["ab", "Ab", "AB", "cd", "Ef gh", "EF GH", "abc", "ef", "(", "\\1", "\u0130"])))
def test_going_round_all_groups_restores_the_text(words):
    listed, text = WordList(("a", "b", "c"), (("ab", "cd", "ef gh"),)), " ".join(words)
    assert listed.swapped(listed.swapped(text, 1), 2) == text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pairs.csv", "he,she\nking,queen\n"),
        ("pairs.csv", "\ufefffrom;to\r\nhe; she\r\n\r\nking;queen\r\n"),
        ("pairs.tsv", "word 1\tword 2\nhe\tshe\nking\tqueen"),
        ("pairs.txt", "he she\nking  queen"),
        ("pairs.txt", '"he"\t"she"\t\n"king"\t"queen"\t\n'),
        ("pairs.txt", "he/she\nking/queen"),
    ],
)
def test_pairs_are_read_with_or_without_a_header(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert read_pairs([tmp_path / name]).rows == (("he", "she"), ("king", "queen"))


def test_a_word_without_a_counterpart_is_named(tmp_path):
    (tmp_path / "pairs.csv").write_text("he,she\nmonk,\n")
    with pytest.warns(FairattnWarning, match="'monk' lacks a counterpart"):
        assert read_pairs([tmp_path / "pairs.csv"]).rows == (("he", "she"),)
