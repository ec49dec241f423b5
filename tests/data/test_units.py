import io
import warnings

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

from fairattn import FairattnError, FairattnWarning
from fairattn.data.config import DataConfig
from fairattn.data.inputs import Pictures, Texts
from fairattn.data.loading import load_splits
from fairattn.data.units.copies import families_of, plain_text, sketches_of
from fairattn.runs.split_audit import are_lookalikes
from tests.data.made_up import sentences, sizes, texts

ROWS = 600


def splits_of(data, **settings):
    return load_splits(DataConfig(name="python", text="text", target="label", **settings), data)


def families(rows):
    return families_of(sketches_of(Texts([(text,) for text in rows], 1)))


def where(splits, keys):
    """By key, the splits that have it. A frame's rows are named by their numbers."""
    found = pd.DataFrame([(name, keys[int(i.split("-")[1]) - 1]) for name, split in splits.items() for i in split.ids])
    return found.groupby(1)[0].nunique()


def test_near_copies_are_those_that_brute_force_finds():
    random, rows = np.random.default_rng(0), sentences(150)
    for text in rows[:100]:
        words = text.split()
        for place in random.choice(14, random.choice([1, 8]), replace=False):
            words[place] = words[place][::-1]
        rows.append(" ".join(words))
    runs = [{text[n : n + 5] for n in range(len(text) - 4)} for text in rows]
    shared = np.array([[len(a & b) / len(a | b) for a in runs] for b in runs])
    family = families(rows)
    together = family[:, None] == family
    assert ((shared > 0.78).sum() > len(rows) + 40, together[shared > 0.78].all()) == (True, True)
    assert not together[shared < 0.45].any()


def test_spelling_hides_no_copy_and_makes_none():
    assert plain_text(("Cafe\u0301\xa0au  LAIT!",)) == plain_text(("caf\xe9 au lait",))
    assert len({plain_text((text,)) for text in ("\u0915\u093f", "\u0915\u0940", "so 😀", "so 😡", ":)", ":(")}) == 6


def test_texts_of_one_template_are_no_copies():
    rows = [f"Thank you for your order, which will reach you by the end of week {n}" for n in range(200)]
    assert len(set(families(rows))) == 200


def test_a_resized_or_recompressed_picture_is_a_copy():
    random, cells = np.random.default_rng(0), []
    for _ in range(30):
        picture = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((96, 96))
        picture.filter(ImageFilter.SMOOTH).resize((70, 70)).save(content := io.BytesIO(), "JPEG", quality=80)
        cells += [picture, content.getvalue()]
    family = families_of(sketches_of(Pictures(cells)))
    assert (family[::2].tolist(), len(set(family))) == (family[1::2].tolist(), 30)


def with_column(name, spell, count):
    """The column's values decide the label."""
    random = np.random.default_rng(1)
    person = random.integers(count, size=ROWS)
    labels = random.integers(2, size=count)[person]
    return pd.DataFrame({"text": sentences(ROWS), "label": labels, name: [spell(int(n)) for n in person]}), person


@pytest.mark.parametrize(
    ("name", "spell", "count"),
    [
        ("Speaker", "voice {}".format, 100),
        ("household_no", int, 100),
        ("who", "person{}@example.org".format, 100),
        ("anonUserID", int, 30),
        ("subject", "S{:02}".format, 30),
        ("slide_id", int, 30),
        ("wound_id", int, 100),
    ],
)
def test_a_column_that_is_plainly_an_id_keeps_its_rows_together(name, spell, count):
    frame, person = with_column(name, spell, count)
    splits = splits_of(frame)
    assert (splits.unit_columns, where(splits, person).max()) == ((name,), 1)
    assert len(set(splits.test.units)) < len(splits.test) / 3
    assert where(splits_of(frame, split_by=False), person).max() == 3


@pytest.mark.parametrize(
    ("name", "spell", "count"),
    [
        ("kunde", "K{:04}".format, 100),
        ("wer", lambda n: 1000 + 7 * n, 100),
        ("source", lambda n: sentences(1, n)[0][:13], 100),
        ("subject", lambda n: sentences(1, n)[0][:13], 40),
        ("intent_id", int, 100),
        ("queue_id", int, 40),
        ("product_name", "kettle {}".format, 40),
    ],
)
def test_a_column_that_may_be_an_id_links_nothing_and_is_named_with_the_key(name, spell, count):
    frame, person = with_column(name, spell, count)
    with pytest.warns(FairattnWarning, match=f"data.split_by={name}"):
        assert splits_of(frame).fingerprint() == splits_of(frame.drop(columns=name)).fingerprint()
    assert where(splits_of(frame, split_by=name), person).max() == 1


def test_numbers_that_start_anew_in_each_file_link_nothing():
    data = {
        name: pd.DataFrame({"text": sentences(n, n), "label": np.arange(n) % 2, "id": range(n)})
        for name, n in (("train", 100), ("validation", 30), ("test", 40))
    }
    assert sizes(splits_of(data)) == [100, 30, 40]


def test_ordinary_columns_are_no_units():
    random = np.random.default_rng(2)
    votes = random.integers(60, size=ROWS)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(90, size=ROWS), "D")
    columns = {
        "id": range(ROWS),
        "region": [f"R{n:02}" for n in random.integers(40, size=ROWS)],
        "store_id": random.integers(12, size=ROWS),
        "created": days.strftime("%Y-%m-%d"),
        "sent": days.strftime("%d/%m/%Y"),
        "votes": votes,
        "price": random.integers(100, size=ROWS) / 4,
        "origin": [sentences(1, n)[0][:6] for n in random.integers(50, size=ROWS)],
        "age": random.integers(18, 80, size=ROWS),
    }
    splits = splits_of(pd.DataFrame({"text": sentences(ROWS), "label": votes > 30, **columns}))
    assert (splits.unit_columns, splits.train.units, splits.test.units) == ((), None, None)


def test_given_splits_keep_their_test_rows_and_lose_the_training_rows_that_recur():
    train, test = (pd.DataFrame({"text": sentences(n, n), "label": np.arange(n) % 2}) for n in (100, 40))
    train.loc[:9, "text"] = test.text[:10].str.upper() + " !"
    with pytest.warns(FairattnWarning, match="10 of the 100 train rows are copies"):
        splits = splits_of({"train": train, "test": test})
    assert (len(splits.train) + len(splits.validation), len(splits.test)) == (90, 40)
    with pytest.raises(FairattnError, match=r"data\.split=random"):
        splits_of({"train": train, "test": train})


def labelled(rows):
    return pd.DataFrame({"text": rows, "label": np.arange(len(rows)) % 2})


def test_a_few_near_copies_stay_in_one_split():
    originals = sentences(100)
    splits = splits_of(labelled([f"{text} {word}" for text in originals for word in ("so", "too", "now", "yet")]))
    assert where(splits, np.arange(400) // 4).max() == 1


@pytest.mark.parametrize(("count", "each"), [(24, 30), (80, 8), (6, 50)])
def test_every_template_reaches_training(count, each):
    kinds = np.arange(count * each) // each
    rows = [f"{sentences(1, kind)[0]} {10_000 + 97 * row}" for row, kind in enumerate(kinds)]
    splits = splits_of(pd.DataFrame({"text": rows, "label": kinds % 2}))
    assert len({text[:20] for text in texts(splits.train)}) == count


def test_pictures_of_one_layout_train_and_are_tested():
    random = np.random.default_rng(0)
    layouts = [
        Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((32, 32)) for _ in range(15)
    ]

    def pictures(count):
        noisy = (np.asarray(layouts[n % 15]) + random.normal(0, 2, (32, 32, 3)) for n in range(count))
        return [(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), n % 2) for n, pixels in enumerate(noisy)]

    splits = load_splits(DataConfig(name="python"), {"train": pictures(150), "test": pictures(45)})
    assert (len(splits.train) + len(splits.validation), len(splits.test)) == (150, 45)
    assert set(splits.test.families) <= set(splits.train.families)


@pytest.mark.parametrize("footer_sentences", [2, 3, 4, 5, 8])
def test_a_footer_makes_no_copies_and_hides_none(footer_sentences):
    footer = " ".join(sentences(footer_sentences, 1))
    mails = [f"{text} {footer}" for text in sentences(500)]
    with warnings.catch_warnings(action="error"):
        splits = splits_of({"train": labelled(mails[:400]), "test": labelled(mails[400:])})
    assert (len(splits.train) + len(splits.validation), len(splits.test)) == (400, 100)
    found = families([*mails, *(f"Fw {mail}" for mail in mails[:40])])
    assert (found[:40] == found[500:]).mean() > (0.8 if footer_sentences < 8 else 0.3)


def test_a_given_test_row_that_is_a_near_copy_is_left_out_and_no_training_row():
    train, test = sentences(100), sentences(60, 1)
    test[:20] = [f"{text} again" for text in train[:20]]
    with pytest.warns(FairattnWarning, match="20 of the 60 test rows are near copies"):
        splits = splits_of({"train": labelled(train), "test": labelled(test)})
    assert (sorted(texts(splits.train) + texts(splits.validation)), texts(splits.test)) == (sorted(train), test[20:])
    assert splits.dropped == {"test rows that are near copies of rows in another split": 20}
    with pytest.warns(FairattnWarning, match="that split is left out, and a new one is drawn"):
        splits = splits_of({"train": labelled(train), "test": labelled(test[:22])})
    assert (sum(sizes(splits)), set(texts(splits.test)) < set(train)) == (100, True)


def test_a_validation_row_gives_way_to_a_test_row_that_is_like_it():
    validation, test = sentences(40, 2), sentences(40, 1)
    validation[0] = f"{test[0]} again"
    data = {"train": labelled(sentences(50)), "validation": labelled(validation), "test": labelled(test)}
    assert sizes(splits_of(data)) == [50, 39, 40]


def test_a_test_split_with_hardly_any_near_copy_stays_whole_and_they_are_counted():
    train, test = sentences(50), sentences(150, 1)
    test[7] = f"{train[0]} again"
    splits = splits_of({"train": labelled(train), "test": labelled(test)})
    assert (len(splits.test), np.flatnonzero(are_lookalikes(splits)).tolist()) == (150, [7])
