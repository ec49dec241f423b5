"""A FairClassifier that an earlier release pickled."""

from pkgutil import resolve_name
from typing import Any


class FairClassifier:
    def __setstate__(self, state: dict[str, Any]) -> None:
        """It becomes today's, with the defaults of the parameters that it lacks."""
        today = resolve_name("fairattn:FairClassifier")
        self.__class__ = today
        today.__setstate__(self, today().get_params() | state)
