import json

import datasets
import numpy as np
import pytest

from fairattn import FairattnError
from fairattn.data.builtin.multinli import has_negation
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits

FILES = {"train": "train", "dev_mismatched": "validation_mismatched", "dev_matched": "validation_matched"}
LABELS = ["entailment", "neutral", "contradiction", "-"]


def rows(file):
    return [
        (f'"A lone quote in {file} {n}', f"It {'never' if n % 3 else 'often'} rains.", LABELS[n % 4]) for n in range(40)
    ]


def publisher(root):
    (root / "multinli_1.0").mkdir(parents=True)
    for file in FILES:
        lines = (json.dumps({"sentence1": a, "sentence2": b, "gold_label": y}) for a, b, y in rows(file))
        (root / "multinli_1.0" / f"multinli_1.0_{file}.jsonl").write_text("\n".join(lines))
    return root


def glue(root):
    root.mkdir()
    for file in FILES:
        lines = (f"{n}\t{a}\t{b}\t{y}\t{y}" for n, (a, b, y) in enumerate(rows(file)))
        (root / f"{file}.tsv").write_text("\n".join(["index\tsentence1\tsentence2\tlabel1\tgold_label", *lines]))
    return root


def hub_files(root, names):
    for file, split in FILES.items():
        premises, hypotheses, labels = zip(*rows(file), strict=True)
        columns = {
            "premise": premises,
            "hypothesis": hypotheses,
            "label": [-1 if y == "-" else names.index(y) for y in labels],
        }
        dataset = datasets.Dataset.from_dict(columns).cast_column("label", datasets.ClassLabel(names=names))
        dataset.to_parquet(root / "data" / f"{split}-00000-of-00001.parquet")
    return root


def read(root, **options):
    return load_splits(DataConfig(name="multinli", root=root, sensitive=["negation"], **options))


def test_every_layout_gives_the_same_splits_with_labels_matched_by_name(tmp_path):
    wanted = read(publisher(tmp_path / "publisher"))
    assert [wanted.classes[label] for label in wanted.test.labels[:3]] == LABELS[:3]
    assert wanted.test.inputs.get(0) == ('"A lone quote in dev_matched 0', "It often rains.")
    assert wanted.test.sensitive["negation"][:3].tolist() == ["0", "1", "1"]
    assert wanted.dropped["train rows without a label"] == 10
    for root in (
        glue(tmp_path / "glue"),
        hub_files(tmp_path / "a", LABELS[:3]),
        hub_files(tmp_path / "b", LABELS[2::-1]),
    ):
        found = read(root)
        assert (found.fingerprint(), found.dropped) == (wanted.fingerprint(), wanted.dropped)


def test_the_literatures_split_pools_the_files(tmp_path):
    splits = read(publisher(tmp_path), split="random")
    assert [len(split) for _, split in splits.items()] == [45, 18, 27]
    assert len({name for _, split in splits.items() for name in split.ids}) == 90
    assert read(tmp_path, split="random", seed=1).fingerprint() != splits.fingerprint()


def test_negation_is_a_whole_word():
    assert [has_negation(text) for text in ("No, sir.", "NOTHING!", "Not now, nobody's", "no-one knows")] == [
        True,
        True,
        False,
        False,
    ]


def test_a_missing_file_or_a_hub_out_of_reach_is_named(tmp_path, monkeypatch):
    (glue(tmp_path / "glue") / "dev_matched.tsv").unlink()
    with pytest.raises(FairattnError, match="dev_matched"):
        read(tmp_path / "glue")

    def unreachable(name, subset):
        raise ConnectionError("no route")

    monkeypatch.setattr(datasets, "load_dataset", unreachable)
    with pytest.raises(FairattnError, match=r"nyu-mll/multi_nli.*data\.root"):
        read(None)


def test_the_real_subset_has_its_documented_cells(real_data):
    test = read(real_data / "multinli").test
    assert np.bincount(2 * test.labels + test.sensitive["negation"].astype(int)).tolist() == [
        2709,
        504,
        3388,
        91,
        3036,
        87,
    ]
