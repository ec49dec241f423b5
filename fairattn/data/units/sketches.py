from fairattn.data.units.copies import MOST_COPIES as MOST_COPIES
from fairattn.data.units.copies import Sketches as Sketches
