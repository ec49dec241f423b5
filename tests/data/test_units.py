import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

from fairattn import FairattnError, FairattnWarning
from fairattn.data.config import DataConfig
from fairattn.data.inputs import Pictures, Texts
from fairattn.data.loading import load_splits
from fairattn.data.units.copies import copies
from fairattn.data.units.texts import plain_text

ROWS = 600


def sentences(count, seed=0):
    letters = np.random.default_rng(seed).choice(list("abcdefghijklmnopqrstuvwxyz"), (count, 14, 6))
    return [" ".join(map("".join, words)) for words in letters]


def splits_of(data, **settings):
    return load_splits(DataConfig(name="python", text="text", target="label", **settings), data)


def where(splits, keys):
    """By key, the splits that have it. A frame's rows are named by their numbers."""
    found = pd.DataFrame([(name, keys[int(i.split("-")[1]) - 1]) for name, split in splits.items() for i in split.ids])
    return found.groupby(1)[0].nunique()


def test_near_copies_are_those_that_brute_force_finds():
    random, texts = np.random.default_rng(0), sentences(150)
    for text in texts[:100]:
        words = text.split()
        for place in random.choice(14, random.choice([1, 8]), replace=False):
            words[place] = words[place][::-1]
        texts.append(" ".join(words))
    runs = [{text[n : n + 5] for n in range(len(text) - 4)} for text in texts]
    shared = np.array([[len(a & b) / len(a | b) for a in runs] for b in runs])
    family = copies(Texts([(text,) for text in texts], 1))[1]
    together = family[:, None] == family
    assert ((shared > 0.78).sum() > len(texts) + 40, together[shared > 0.78].all()) == (True, True)
    assert not together[shared < 0.45].any()


def test_spelling_hides_no_copy_and_makes_none():
    assert plain_text(("Cafe\u0301\xa0au  LAIT!",)) == plain_text(("caf\xe9 au lait",))
    assert len({plain_text((text,)) for text in ("\u0915\u093f", "\u0915\u0940", "so 😀", "so 😡", ":)", ":(")}) == 6


def test_texts_of_one_template_are_no_copies():
    texts = Texts([(f"Thank you for your order, which will reach you by the end of week {n}",) for n in range(200)], 1)
    assert len(set(copies(texts)[1])) == 200


def test_a_resized_or_recompressed_picture_is_a_copy():
    random, cells = np.random.default_rng(0), []
    for _ in range(30):
        picture = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((96, 96))
        picture.filter(ImageFilter.SMOOTH).resize((70, 70)).save(content := io.BytesIO(), "JPEG", quality=80)
        cells += [picture, content.getvalue()]
    family = copies(Pictures(cells))[1]
    assert (family[::2].tolist(), len(set(family))) == (family[1::2].tolist(), 30)


@pytest.mark.parametrize(
    ("name", "spell", "decides_label"),
    [
        ("Speaker", "voice {}".format, False),
        ("household_no", int, False),
        ("kunde", "K{:04}".format, False),
        ("who", "person{}@example.org".format, False),
        ("wer", lambda n: 1000 + 7 * n, True),
        ("source", lambda n: sentences(1, n)[0][:13], True),
    ],
)
def test_a_column_of_people_keeps_their_rows_together_whatever_it_is_called(name, spell, decides_label):
    random = np.random.default_rng(1)
    person = random.integers(100, size=ROWS)
    labels = random.integers(2, size=100)[person] if decides_label else random.integers(2, size=ROWS)
    frame = pd.DataFrame({"text": sentences(ROWS), "label": labels, name: [spell(int(n)) for n in person]})
    splits = splits_of(frame)
    assert (splits.unit_columns, where(splits, person).max()) == ((name,), 1)
    assert len(set(splits.test.units)) < len(splits.test) / 3
    assert where(splits_of(frame, split_by=False), person).max() == 3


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
