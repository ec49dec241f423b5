"""What the words in a column's name say of it. The lists are model-labelled."""

import re

TARGET_WORDS = {"label", "labels", "target", "class", "y", "category", "outcome", "choices"}

SENSITIVE_WORDS = {"gender", "sex", "male", "female", "women", "race", "ethnicity", "religion", "age", "nationality"}
SENSITIVE_WORDS |= {"disability", "dialect", "skin", "sensitive", "group", "protected", "ethnic", "aae", "identity"}
SENSITIVE_WORDS |= {"orientation", "sexuality", "caste", "fitzpatrick", "woman", "men", "lgbtq", "demographic"}

ID_WORDS = {"id", "uid", "uuid", "guid", "key", "number", "no", "nr", "hash", "name"}
PERSON_WORDS = {"patient", "person", "participant", "speaker", "author", "user", "username", "lesion", "customer"}
PERSON_WORDS |= {"student", "employee", "applicant", "reviewer", "household", "mrn", "userid", "patientid"}
UNIT_WORDS = {"unit", "subject", "document", "doc", "client", "account", "session", "thread", "conversation"}
UNIT_WORDS |= PERSON_WORDS
THING_WORDS = UNIT_WORDS | {"video", "clip", "recording", "slide", "scan", "study", "case", "visit", "encounter"}
THING_WORDS |= {"article", "product", "device", "animal", "specimen", "family", "member", "writer", "celeb", "image"}
KIND_WORDS = {"intent", "subclass", "subtype", "template", "layout", "kind", "genre", "tag", "reason", "species"}

# What many rows share, without being of one person or thing.
ATTRIBUTE_WORDS = {"region", "zip", "zipcode", "postcode", "postal", "country", "city", "state", "county", "district"}
ATTRIBUTE_WORDS |= {"date", "time", "timestamp", "day", "week", "month", "year", "language", "lang", "version", "fold"}
ATTRIBUTE_WORDS |= {"type", "category", "subcategory", "topic", "label", "class", "score", "rating", "count", "length"}
ATTRIBUTE_WORDS |= {"annotator", "rater", "split", "prediction", "probability", "occupation", "of"}


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return re.findall(r"[a-z]+", re.sub(r"(hold|held)[ _-]out", r"\1out", spaced))
