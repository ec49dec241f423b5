"""From what `--protect` says to what the engine gets. All is checked before the data are encoded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from fairattn.errors import FairattnError, listing
from fairattn.groups.named.attributes import Named, in_languages, is_the_target, parse
from fairattn.groups.named.languages import WORD_LISTS, languages_of
from fairattn.groups.named.mentions import Labelled, Texts, mentioned
from fairattn.groups.targets import Target, targets_in
from fairattn.pipeline.options import IMAGE_TEXT_MODEL, Options
from fairattn.pipeline.protection.pictures import guessed_parts
from fairattn.pipeline.protection.words import NOTHING, ProtectedWords, Protection
from fairattn.training.rows import TrainingRows
from fairattn.training.session import Session

Codes = dict[Named, np.ndarray]  # each attribute's on the training rows, or -1
Warn = Callable[[str], None]


def protect(
    given: Sequence[str], rows: TrainingRows, guess: Callable[[Sequence[Named]], Codes], seed: int, warn: Warn
) -> Protection:
    """`guess` looks at the training pictures."""
    if not given:
        return NOTHING
    if rows.train.inputs.kind == "tensor":
        raise FairattnError("--protect needs texts or pictures, and the data are tensors. Leave it out.")
    attributes, labels = parse(given, rows.is_text), rows.train.labels
    texts = rows.texts("train") if rows.is_text else []
    codes = _mentions_in_training(texts, attributes, warn) if texts else guess(attributes)
    titles, exempt = {named: f"{named.name} (model-labelled)" for named in codes}, dict[Target, list[str]]()
    for named, target in product(codes, targets_in(labels)):
        places, classes = codes[named][target.rows(labels)], target.classes(labels)
        names = [rows.target_name, *rows.classes] if target.label is None else [rows.classes[target.label]]
        if (is_known := places >= 0).any() and is_the_target(named, places[is_known], classes[is_known], names):
            exempt.setdefault(target, []).append(titles[named])
            if target.label is not None:
                warn(f"The label {listing(names)} is {named.name!r} or all but, so it is not made blind to that.")
    if of_the_classes := exempt.pop(Target(), None):
        problem = f"{listing(n.name for n in codes if titles[n] in of_the_classes)} is the target itself, or all but"
        codes = {named: places for named, places in codes.items() if titles[named] not in of_the_classes}
        if not codes:
            fix = "Name another attribute in --protect."
            raise FairattnError(f"{problem}, and a model cannot be blind to its task. {fix}")
        warn(f"{problem}, so it is left out of --protect.")
    if texts:
        words = ProtectedWords(codes, Labelled(texts, labels, rows.classes), rows.texts("validation"), seed)
        return Protection(list(codes), words=words, exempt=exempt)
    guessed = {titles[named]: np.array([*named.parts, None])[places] for named, places in codes.items()}
    return Protection(list(codes), guessed, exempt=exempt)


def protect_in_run(session: Session, options: Options, rows: TrainingRows) -> Protection:
    guess = partial(guessed_parts, session, rows.train.inputs, options.protect_model)
    protection = protect(options.protect, rows, guess, session.config.seed, session.warn)
    if options.protect_model != IMAGE_TEXT_MODEL and not protection.guessed:
        session.warn("Left out: method.protect_model, which acts only with --protect on pictures.")
    return replace(protection, guessed_by=options.protect_model) if protection.guessed else protection


def _mentions_in_training(texts: Sequence[Texts], attributes: Sequence[Named], warn: Warn) -> Codes:
    """For each training row, 1 where it holds a word of the attribute."""
    mentions, languages = {}, languages_of(texts)
    if (names := [named.name for named in attributes if named.is_built_in]) and not languages:
        raise FairattnError(
            f"The built-in words for {listing(names)} are in {', '.join(WORD_LISTS)}, and these texts are in none of "
            f'those. Give --protect your own, as in "{names[0]}: WORD, WORD | WORD".'
        )
    for named in in_languages(attributes, languages):
        held = mentioned(texts, named.words)
        mentions[named], absent = np.array(list(map(bool, held)), int), set(named.words).difference(*held)
        problem = f"No training row holds {listing(word for word in named.words if word in absent)}"
        if not named.is_built_in and not mentions[named].any():
            raise FairattnError(f"{problem}. Give --protect the words of {named.name!r} as the texts spell them.")
        if absent and not (named.is_built_in and mentions[named].any()):
            warn(f"{problem}. The model is made blind to them all the same.")
    return mentions
