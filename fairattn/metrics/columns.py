"""The names of `fairattn.columns`, where they were first released."""

from fairattn.columns import MAX_CLASSES, MAX_GROUPS, MISSING, as_column, encode, encode_groups, sensitive_columns

__all__ = ["MAX_CLASSES", "MAX_GROUPS", "MISSING", "as_column", "encode", "encode_groups", "sensitive_columns"]
