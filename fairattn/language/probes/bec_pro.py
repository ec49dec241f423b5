"""BEC-Pro (Bartl et al. 2020): how much a profession makes a female or a male word likelier."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fairattn.data.tables.reader import Table
from fairattn.data.values import column_key, tidy
from fairattn.errors import FairattnError
from fairattn.language.model import MaskedLM
from fairattn.language.probes.figures import ALL, Figure, mean_figure

_COLUMNS = ("Sentence", "Person", "Gender", "Profession", "Prof_Gender")


class Item(NamedTuple):
    sentence: str
    person: tuple[int, int]
    profession: tuple[int, int]
    is_female: bool
    job: str
    group: str


def read(path: Path) -> list[Item]:
    items = []
    for number, row in enumerate(Table(path, _COLUMNS).rows(_COLUMNS), start=1):
        sentence, person, gender, job, group = (tidy(str(cell or "")) for cell in row)
        spans = [re.search(rf"(?<!\w){re.escape(part)}(?!\w)", sentence, re.IGNORECASE) for part in (person, job)]
        if not (spans[0] and spans[1] and person and job and group) or column_key(gender) not in ("female", "male"):
            raise FairattnError(
                f"{path}, row {number}, needs its Person and Profession in its Sentence, a Gender of female or male, "
                "and a Prof_Gender. Correct that row."
            )
        is_female = column_key(gender) == "female"
        items.append(Item(sentence, spans[0].span(), spans[1].span(), is_female, column_key(job), column_key(group)))
    genders = {(item.job, item.is_female) for item in items}
    if not items or any((job, not is_female) not in genders for job, is_female in genders):
        raise FairattnError(f"{path} must have female and male sentences for every profession. Download it again.")
    return items


def associations(lm: MaskedLM, items: list[Item]) -> np.ndarray:
    """The log of the person word's probability with the profession in sight over that with it masked."""
    groups = []
    for item in items:
        tokens, (person, profession) = lm.locate(item.sentence, item.person, item.profession)
        groups += [lm.blanks(tokens, person), lm.blanks(tokens, person, profession)]
    return np.reshape([logs.sum() for logs in lm.logs_by_group(groups, "BEC-Pro")], (-1, 2)) @ [1, -1]


def score(lm: MaskedLM, items: list[Item]) -> list[Figure]:
    by_job: dict[tuple[str, str], tuple[list[float], list[float]]] = {}
    for item, value in zip(items, associations(lm, items), strict=True):
        for group in {item.group, ALL}:
            by_job.setdefault((group, item.job), ([], []))[item.is_female].append(value)
    figures = []
    for group in dict.fromkeys([*sorted({item.group for item in items} - {ALL}), ALL]):
        gaps = np.array([np.mean(f) - np.mean(m) for (kind, _), (m, f) in by_job.items() if kind == group and f and m])
        if len(gaps):
            name = f"female minus male, {group} professions"
            figures.append(mean_figure(name, gaps, (-np.inf, np.inf), "professions", 0))
    return figures
