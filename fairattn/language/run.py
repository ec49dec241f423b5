"""The task `masked_lm`: fine-tune on the user's text, and measure before and after."""

import copy
import hashlib
import json
from typing import Any

import numpy as np
from torch import nn

from fairattn.cost.amount import Cost
from fairattn.errors import FairattnError
from fairattn.language.config import Collapse
from fairattn.language.corpus import as_record, measure
from fairattn.language.model import MaskedLM, output_matrix
from fairattn.language.regularizer import CollapseRegularizer
from fairattn.language.texts import Corpus, load_corpus, texts_of
from fairattn.language.tokens import find_tokens, random_words, split_words_note, word_ids
from fairattn.language.training import MaskedLMJob, held_out_loss, survey
from fairattn.language.words import read_words
from fairattn.models import pretrained
from fairattn.models.fingerprints import vocabulary_digest, weights_digest
from fairattn.models.formats.storage import write_model
from fairattn.runs.identity import BASE_WEIGHTS, GIVEN_WEIGHTS
from fairattn.runs.lifecycle import Run
from fairattn.runs.upgrade.records import DATA
from fairattn.support.console import note
from fairattn.training.loop import FINAL_STAGE, Loop


def masked_lm_steps(run: Run, data: Any, given: nn.Module | None, trust_remote_code: bool) -> None:
    recipe, method, session = run.recipe, run.recipe.method, run.session
    corpus = load_corpus(recipe.data, data, run.folder)
    run.check_data(fingerprint := corpus.fingerprint())
    words = read_words(method.words)
    if method.swap:
        words.check_swappable()
    if not (name := getattr(given, "name_or_path", None) or recipe.model.name):
        raise FairattnError("`model.name` is missing. Set it to a masked language model's name or folder.")
    if given is None:
        lm = MaskedLM.named(name, recipe.data.max_length, trust_remote_code)
    else:
        tokenizer = pretrained.tokenizer_of(name, trust_remote_code)
        lm = MaskedLM(pretrained.without_hub_kernels(copy.deepcopy(given)), tokenizer, recipe.data.max_length)
    identity = {
        DATA: fingerprint,
        "words": hashlib.sha256(json.dumps(words.rows).encode()).hexdigest()[:16],
        BASE_WEIGHTS if given is None else GIVEN_WEIGHTS: weights_digest(lm.model),
        "preprocessing": vocabulary_digest(lm.tokenizer),
    }
    lm.model.to(session.device)
    listed, (lengths, seen) = word_ids(lm.tokenizer, words.words), survey(lm, corpus.train)
    note(f"train: {len(corpus.train):,} texts; held out: {len(corpus.test):,}.")
    sizes = {"train": {"rows": len(corpus.train)}, "test": {"rows": len(corpus.test)}}
    if not run.begin(identity, {"fingerprint": fingerprint, "splits": sizes}, None):  # a text's digest is its split
        return

    if method.swap and not any(any(words.find(text)) for text in texts_of(corpus.train)):
        raise FairattnError(
            "No training text holds a word to swap. List the texts' own words with method.words, or set method.swap=0."
        )
    if full := int((lengths >= lm.max_length).sum()):
        session.warn(
            f"{full:,} of the {len(lengths):,} texts fill all {lm.max_length} tokens, and what follows "
            "is not trained on. Raise data.max_length, or put shorter texts in each row."
        )
    if split := find_tokens(lm.tokenizer, words.words)[1]:
        session.warnings.append(split_words_note(split))  # finding them has said it
    regularizer, added = None, []
    if isinstance(method, Collapse):
        present = [lm.tokenizer.decode([token]).strip() for token in np.intersect1d(listed, seen)]
        if len(present) < 2 and not (method.swap and words.counterparts(present)):
            raise FairattnError("Fewer than two of the listed words occur in the text. Check method.words and data.")
        added = random_words(lm.tokenizer, seen, listed, method.random_words, recipe.train.seed + 1)
        if len(added) < method.random_words:
            session.warn(f"The text has only {len(added):,} other whole words for method.random_words.")
        regularizer = CollapseRegularizer([*listed, *added], output_matrix(lm.model).shape[1], pairing=method.pairing)

    test = {"n": min(len(corpus.test), recipe.score.texts), "before": _measured(run, "before", lm, corpus, listed)}
    job = MaskedLMJob(session, lm, corpus.train, words, method, regularizer)
    job.lengths = lengths
    Loop(session, FINAL_STAGE, job, session.config, []).run_to_last()
    test |= {"after": _measured(run, "test", lm, corpus, listed), "warnings": session.warnings}
    if session.accelerator.is_main_process:
        write_model(lm.model, run.outputs.model)
        lm.tokenizer.save_pretrained(run.outputs.model)
    facts = {"name": recipe.method_name, "listed_tokens": len(listed), "random_tokens": len(added)}
    model = {"name": name, "parameters": sum(weight.numel() for weight in lm.model.parameters())}
    run.finish({"group_labels": "none", "test": test, "method": facts, "model": model})


def _measured(run: Run, stage: str, lm: MaskedLM, corpus: Corpus, listed: list[int]) -> dict[str, Any]:
    """Kept as a checkpoint, so that a resumed run need not measure again."""
    session, most = run.session, run.recipe.score.texts
    stored = session.checkpoints.latest(stage)
    if not session.sum(stored is None)[0] and stored is not None:
        session.ledger[stage] = Cost.from_dict(stored.record["cost"])
        return stored.record["found"]
    train, test = (list(texts_of(part, np.random.default_rng(0).permutation(len(part))[:most])) for part in corpus)
    with session.charging(stage), session.meter.flops.counting():
        measures = measure(lm, train, test, listed, run.recipe.method.pairing, 0)
        scores = {"loss": held_out_loss(lm, test), "collapse": as_record(measures)}
    if session.accelerator.is_main_process:
        session.checkpoints.write(stage, 0, {}, {"cost": session.ledger[stage].to_dict(), "found": scores})
    return scores
