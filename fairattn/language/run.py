"""One run of the task `masked_lm`: fine-tune on the user's text, and measure before and after."""

import copy
import hashlib
import json
from typing import Any

import numpy as np
import torch
from torch import nn

from fairattn.cost.amount import Cost
from fairattn.data.config import CorpusConfig
from fairattn.errors import FairattnError
from fairattn.language.config import Collapse, LanguageModelConfig
from fairattn.language.corpus import as_record, measure
from fairattn.language.model import MaskedLM, output_matrix
from fairattn.language.regularizer import CollapseRegularizer
from fairattn.language.report import masked_lm_parts
from fairattn.language.texts import Corpus, load_corpus, texts_of
from fairattn.language.tokens import find_tokens, random_words, split_words_note, word_ids
from fairattn.language.training import MaskedLMJob, held_out_loss, survey
from fairattn.language.words import read_words
from fairattn.models import pretrained
from fairattn.models.fingerprints import vocabulary_digest, weights_digest
from fairattn.models.formats.storage import write_model
from fairattn.runs.folder import RunFolder
from fairattn.runs.identity import BASE_WEIGHTS, GIVEN_WEIGHTS
from fairattn.runs.recipe import Recipe
from fairattn.runs.upgrade.records import DATA
from fairattn.support.console import note
from fairattn.training.loop import FINAL_STAGE, Loop
from fairattn.training.session import Session


class MaskedLMRun:
    parts = staticmethod(masked_lm_parts)

    splits = None  # a text's own digest decides whether it is held out

    @staticmethod
    def read_data(recipe: Recipe[CorpusConfig, LanguageModelConfig], given: Any, folder: RunFolder) -> Corpus:
        return load_corpus(recipe.data, given, folder)

    def __init__(
        self,
        recipe: Recipe[CorpusConfig, LanguageModelConfig],
        corpus: Corpus,
        session: Session,
        given: nn.Module | None,
        trust_remote_code: bool,
    ) -> None:
        self.recipe, self.corpus, self.session = recipe, corpus, session
        self.words = read_words(recipe.method.words)
        if recipe.method.swap:
            self.words.check_swappable()
        self.name = getattr(given, "name_or_path", None) or recipe.model.name or ""
        if not self.name:
            raise FairattnError("`model.name` is missing. Set it to a masked language model's name or folder.")
        if given is None:
            self.lm = MaskedLM.named(self.name, recipe.data.max_length, trust_remote_code)
        else:
            tokenizer = pretrained.tokenizer_of(self.name, trust_remote_code)
            self.lm = MaskedLM(pretrained.without_hub_kernels(copy.deepcopy(given)), tokenizer, recipe.data.max_length)
        self._origin = {
            BASE_WEIGHTS if given is None else GIVEN_WEIGHTS: weights_digest(self.lm.model),
            "preprocessing": vocabulary_digest(self.lm.tokenizer),
        }
        self.lm.model.to(session.device)
        self.listed = word_ids(self.lm.tokenizer, self.words.words)
        self.lengths, self.seen = survey(self.lm, corpus.train)
        self.description: dict[str, Any] = {
            "fingerprint": corpus.fingerprint(),
            "splits": {"train": {"rows": len(corpus.train)}, "test": {"rows": len(corpus.test)}},
        }
        note(f"train: {len(corpus.train):,} texts; held out: {len(corpus.test):,}.")

    def identity(self) -> dict[str, str]:
        words = hashlib.sha256(json.dumps(self.words.rows).encode()).hexdigest()[:16]
        return {DATA: self.description["fingerprint"], "words": words} | self._origin

    def complete(self, folder: RunFolder) -> dict[str, Any]:
        session, lm, method = self.session, self.lm, self.recipe.method
        self._check_texts()
        regularizer, added = None, []
        if isinstance(method, Collapse):
            present = [lm.tokenizer.decode([token]).strip() for token in np.intersect1d(self.listed, self.seen)]
            if len(present) < 2 and not (method.swap and self.words.counterparts(present)):
                raise FairattnError(
                    "Fewer than two of the listed words occur in the text. Check method.words and data."
                )
            added = random_words(lm.tokenizer, self.seen, self.listed, method.random_words, self.recipe.train.seed + 1)
            if len(added) < method.random_words:
                session.warn(f"The text has only {len(added):,} other whole words for method.random_words.")
            width = output_matrix(lm.model).shape[1]
            regularizer = CollapseRegularizer([*self.listed, *added], width, pairing=method.pairing)
        before = self._measured("before")
        job = MaskedLMJob(session, FINAL_STAGE, lm, self.corpus.train, self.words, method, regularizer)
        job.lengths = self.lengths
        Loop(session, FINAL_STAGE, job, session.config, []).run_to_last()
        after = self._measured("test")
        if session.accelerator.is_main_process:
            write_model(lm.model, folder.model)
            lm.tokenizer.save_pretrained(folder.model)
        held_out = min(len(self.corpus.test), self.recipe.score.texts)
        return {
            "group_labels": "none",
            "test": {"n": held_out, "before": before, "after": after, "warnings": session.warnings},
            "method": {"name": self.recipe.method_name, "listed_tokens": len(self.listed), "random_tokens": len(added)},
            "model": {"name": self.name, "parameters": sum(weight.numel() for weight in lm.model.parameters())},
        }

    def _check_texts(self) -> None:
        if self.recipe.method.swap and not any(any(self.words.find(text)) for text in texts_of(self.corpus.train)):
            raise FairattnError(
                "No training text holds a word to swap. List the texts' own words with method.words, or set "
                "method.swap=0."
            )
        if full := int((self.lengths >= self.lm.max_length).sum()):
            self.session.warn(
                f"{full:,} of the {len(self.lengths):,} texts fill all {self.lm.max_length} tokens, and what follows "
                "is not trained on. Raise data.max_length, or put shorter texts in each row."
            )
        if split := find_tokens(self.lm.tokenizer, self.words.words)[1]:
            self.session.warnings.append(split_words_note(split))  # finding them has said it

    def _measured(self, stage: str) -> dict[str, Any]:
        """Kept as a checkpoint, so that a resumed run need not measure again."""
        session, most = self.session, self.recipe.score.texts
        stored = session.checkpoints.latest(stage)
        if not session.sum(stored is None)[0] and stored is not None:
            session.ledger[stage] = Cost.from_dict(stored.record["cost"])
            return stored.record["found"]
        train, test = (
            list(texts_of(part, np.random.default_rng(0).permutation(len(part))[:most]))
            for part in (self.corpus.train, self.corpus.test)
        )
        with session.charging(stage), session.meter.flops.counting(), torch.no_grad():
            measures = measure(self.lm, train, test, self.listed, self.recipe.method.pairing, 0)
            scores = {"loss": held_out_loss(self.lm, test), "collapse": as_record(measures)}
        if session.accelerator.is_main_process:
            session.checkpoints.write(stage, 0, {}, {"cost": session.ledger[stage].to_dict(), "found": scores})
        return scores
