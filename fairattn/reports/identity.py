"""What was protected, the identity check, and the errors with and without a mention, as tables and sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairattn.errors import asking_to_protect, listing
from fairattn.groups.named.identity_check import texts_of
from fairattn.reports.tables import Record, Table, percent


def what_was_protected(record: Record) -> list[str]:
    if not record["protected"]:
        return []
    method, text = record["method"], f"Protected: {', '.join(record['protected'])}."
    if "guessed_by" in method:
        text += f" These are model-labelled: {method['guessed_by']} guessed them for a few training pictures."
        text += " The guesses only shaped the model, and no figure of the test rows rests on them."
    elif not any(run["word_strength"] for run in (method["engine"] if "labels" in record else [method["engine"]])):
        text += " No blindness to their words fits the budget of accuracy, so there is none."
    if record["shipped"] != "candidate":
        text += f" The model that ships is not the protected one{' for every label' if 'labels' in record else ''}."
    return [text]


def flipping_words(
    words: Mapping[str, Any], check: Mapping[str, Any], names: Mapping[str, str], shipped: str, protected: Sequence[str]
) -> list[Table | str]:
    """`names` are the titles of the models that were checked."""
    if check["left_out"]:
        return [f"Identity words were not checked: {check['left_out']}."]
    flipping = {word: entry for word, entry in words.items() if entry["models"][shipped]["is_named"]}
    text = f"Identity check: {check['words']} listed words were put into {texts_of(check['harmless'])}."
    if flipping:
        shares = (f"{listing([word])} ({percent(entry['flipped_share'])}%)" for word, entry in flipping.items())
        text += f" These flip more answers than neutral words do: {', '.join(shares)}."
    else:
        text += f" None flips more answers{' of the model that ships' if len(names) > 1 else ''} than neutral words do."
    if answers := [name for entry in flipping.values() if (name := entry["attribute"]) not in protected]:
        text += f" To mend that, fit or repair with {asking_to_protect(list(dict.fromkeys(answers)))}."
    rows = []
    for word, entry in words.items():
        models = (entry["models"][name] for name in names)
        flips = (f"{percent(model['flipped_share'])} ({percent(model['neutral_share'])})" for model in models)
        rows.append([word, entry["attribute"], f"{entry['mentions']:,}", *flips])
    header = ["Flipped % (by neutral words)", "Attribute", "Rows that hold it", *names.values()]
    return [text, Table(header, rows, 2)] if rows else [text]


def _errors_by_mention(mentions: Sequence[Mapping[str, Any]], names: Mapping[str, str]) -> Table:
    def row(entry: Mapping[str, Any]) -> list[str]:
        word = f"a word for {entry['attribute']}" if entry["attribute"] else "any listed word"
        kind = "Harmless rows flagged" if entry["is_harmless"] else "Others missed"
        errors = (f"{entry['errors'][n]:,} ({percent(entry['errors'][n] / entry['rows'])}%)" for n in names)
        return [f"{kind}, {'with' if entry['is_mentioned'] else 'without'} {word}", f"{entry['rows']:,}", *errors]

    return Table(["Test errors by mention", "Rows", *names.values()], list(map(row, mentions)))


def identity_parts(record: Record, names: Mapping[str, str]) -> list[Table | str]:
    """`names` are the titles of the models that were tested."""
    if record["identity_check"] is None:
        return []
    checked = {name: names[name] for name in ("plain", record["shipped"])}
    words, check = record["identity_words"], record["identity_check"]
    parts = flipping_words(words, check, checked, record["shipped"], record["protected"])
    if any(entry["is_mentioned"] for entry in record["mentions"]):
        parts.append(_errors_by_mention(record["mentions"], names))
    return parts
