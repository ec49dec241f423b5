"""What a run will take at a measured pace, and the rows that it can read within a time limit."""

import math
from dataclasses import dataclass

from fairattn.errors import FairattnError
from fairattn.support.clock import written
from fairattn.training.encoding.pace import Pace

Rows = dict[str, int]  # by split

FEWEST_ROWS = {"train": 300, "validation": 200, "test": 1000}
VALIDATION_SHARE, TEST_SHARE = 0.2, 0.3  # of the time for rows, where not all can be read
HEAD_SHARE, FINE_TUNING_SHARE = 0.12, 0.6  # of the limit, kept for training, which ends when the time is up
# The rest of a run, from profiles on two cores.
BESIDE_ENCODING = 0.1  # of a row's encoding, for reading it back
SECONDS_A_RUN, SECONDS_A_LABEL, SECONDS_A_LABEL_AND_ROW = 5.0, 0.5, 6e-5
IDENTITY_CHECK_TOKENS = 20_000
PROTECTING = 0.5  # of a training row's encoding
PASSES_WITHOUT_CACHE = {"train": 1, "validation": 4, "test": 3}  # the test rows meet three models


@dataclass(frozen=True)
class Work:
    pace: Pace
    labels: int  # 1 for classes
    fine_tunes: bool
    protects: bool

    def seconds_a_row(self, split: str) -> float:
        pace = self.pace
        encoding = (pace.exact if split == "test" else pace.quick) * (1 + BESIDE_ENCODING) * pace.is_cached
        again = pace.exact * PASSES_WITHOUT_CACHE[split] * (self.fine_tunes or not pace.is_cached)
        protecting = pace.quick * PROTECTING * (self.protects and split == "train")
        return encoding + again + protecting + self.labels * SECONDS_A_LABEL_AND_ROW

    def seconds(self, rows: Rows) -> float:
        """For these rows and the run's end, without training."""
        checked = self.pace.tokens and IDENTITY_CHECK_TOKENS / self.pace.tokens * self.seconds_a_row("test")
        fixed = SECONDS_A_RUN + SECONDS_A_LABEL * self.labels + checked
        return fixed + sum(count * self.seconds_a_row(split) for split, count in rows.items())

    @property
    def training_share(self) -> float:
        return FINE_TUNING_SHARE if self.fine_tunes else HEAD_SHARE * (self.labels == 1 and self.pace.is_cached)

    def expected(self, rows: Rows) -> str:
        whole = self.seconds(rows) / (1 - (0 if self.fine_tunes else self.training_share))
        return (
            f"This will take about {written(whole)}{', beside the fine-tuning' * self.fine_tunes}. "
            "--time-limit or a lower --quality makes it shorter."
        )

    def training_rows_within(self, limit: float, spent: float, rows: Rows, given: set[str]) -> int:
        """0 where the limit is too short."""
        try:
            return self.rows_within(limit, spent, rows, given)["train"]
        except FairattnError:
            return 0

    def rows_within(self, limit: float, spent: float, rows: Rows, given: set[str]) -> Rows:
        """The splits that are `given` keep their size."""
        kept = {split: count if split in given else min(count, FEWEST_ROWS[split]) for split, count in rows.items()}
        if (least := spent + self.seconds(kept) / (1 - self.training_share)) > limit:
            enough = math.ceil(1.1 * least / 10) * 10 if least < 270 else math.ceil(1.1 * least / 60) * 60
            raise FairattnError(
                f"A time limit of {written(limit)} is too short. Starting took {written(spent)}, and a run needs "
                f"{kept['test']:,} test rows and {kept['train'] + kept['validation']:,} others. "
                f"Give --time-limit {written(enough)} or more."
            )
        whole = (limit - spent) * (1 - self.training_share)
        for_rows = whole - self.seconds({})
        shares = (("test", TEST_SHARE), ("validation", VALIDATION_SHARE), ("train", 1), ("validation", 1), ("test", 1))
        for split, share in shares:  # what the training rows do not need goes back to the others
            each = self.seconds_a_row(split)
            most = min(share * for_rows / each, kept[split] + (whole - self.seconds(kept)) / each)
            kept[split] = min(rows[split], max(kept[split], int(most)))
        return kept
