"""A FairClassifier that an earlier release pickled."""

from pkgutil import resolve_name
from typing import Any

from fairattn.groups.engine.goal import Goal


class FairClassifier:
    def __setstate__(self, state: dict[str, Any]) -> None:
        """It becomes today's, with the defaults of the parameters that it lacks."""
        today = resolve_name("fairattn:FairClassifier")
        self.__class__ = today
        state = today().get_params() | state
        goal = Goal.parse(state["objective"], state["operating_point"])
        if len(state.get("classes_", ())) == 2 and "estimators_" not in state and (goal.rate or goal.needs_positive):
            state["positive"] = state["classes_"].tolist()[1]  # as it was then, so that a new fit means the same
        today.__setstate__(self, state)
