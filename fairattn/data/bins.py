from fairattn.data.cells import bin_names as bin_names
from fairattn.data.cells import binned as binned
from fairattn.data.cells import parse_bins as parse_bins
