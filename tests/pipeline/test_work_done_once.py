"""Costs that no result shows: sorting the rows, and weights on disk."""

import shutil
from unittest import mock

import numpy as np

import fairattn
from fairattn.groups import inference
from tests import tiny
from tests.groups.planted import planted


def test_the_estimator_sorts_each_labels_rows_once():
    features, labels, _ = planted(200, 0, width=4)
    several = np.c_[labels, np.arange(200) < 5]  # the second is too rare to be corrected
    with mock.patch.object(inference, "by_content", wraps=inference.by_content) as sort:
        fairattn.FairClassifier().fit(features, several)
    assert sort.call_count == 2


def test_a_model_that_is_written_again_is_on_disk_once(bert_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)
    data, run = tiny.write_reviews(tmp_path / "reviews"), tmp_path / "run"
    shipped = fairattn.fit(data, target="liked", settings=[f"model.name={bert_folder}"], out=run).record["shipped"]
    shutil.rmtree(run / "model")
    fairattn.fit(data, target="liked", settings=[f"model.name={bert_folder}"], out=run)
    assert (run / "model/model.safetensors").samefile(run / shipped / "model.safetensors")
