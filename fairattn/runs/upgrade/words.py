"""What earlier releases stored of the texts' words."""

from typing import Any


def upgraded_words(record: dict[str, Any]) -> dict[str, Any]:
    """A result of format 1 with a verdict. Its identity check only put words between others."""
    record = record | {"method": _without_words_of_few_people(record)}
    if (check := record["identity_check"]) is None:
        return record
    # It flipped only texts of the harmless class, and kept no figure of a word that it did not name.
    tried = {"strongest": {}, "untried": [check["harmless"]] if check["harmless"] else []}
    words = {}
    for word, entry in record["identity_words"].items():
        how = {"word": word, "way": "inserted", "towards": None}
        words[word] = entry | {"models": {role: how | each for role, each in entry["models"].items()}}
    models = dict.fromkeys(("plain", record["shipped"]), tried)
    added = {"languages": [], "texts": None, "ways": ["inserted"], "models": models}
    return record | {"identity_words": words, "identity_check": check | added}


def _without_words_of_few_people(record: dict[str, Any]) -> dict[str, Any]:
    """Those releases counted rows, so where a column named people, a group's words may be one person's."""
    method = record["method"]
    if not record["data"].get("unit_columns") or "groups" not in method:
        return method
    groups = [{key: value for key, value in group.items() if key != "words"} for group in method["groups"]]
    return method | {"groups": groups}
