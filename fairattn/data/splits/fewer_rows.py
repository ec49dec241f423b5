from fairattn.data.splits.drawing import drawn_rows as drawn_rows
from fairattn.data.splits.drawing import left_out as left_out
from fairattn.data.splits.drawing import sample_of as sample_of
from fairattn.data.splits.drawing import with_most_rows as with_most_rows
