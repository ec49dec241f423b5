"""The part of the identity check's record that follows the verdict."""

from typing import Any

from fairattn.reports.identity import shipping_models


def with_shipped_shares(record: dict[str, Any]) -> dict[str, Any]:
    """A result in which each word's `flipped_share` is that of what ships, or None if that model was not run."""
    words = {}
    for word, entry in record["identity_words"].items():
        models = (entry["models"].get(role) for role in shipping_models(record))
        words[word] = entry | {"flipped_share": max((each["flipped_share"] for each in models if each), default=None)}
    return record | {"identity_words": words}
