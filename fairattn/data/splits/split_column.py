from fairattn.data.splits.names import REVIEW as REVIEW
from fairattn.data.splits.names import as_marked as as_marked
