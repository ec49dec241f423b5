import numpy as np
import pandas as pd
import pytest

from fairattn import FairattnError, FairattnWarning
from fairattn.data.cells import bin_names, binned, parse_bins


def test_bins_agree_with_pandas():
    ages, edges = np.random.default_rng(0).integers(0, 200, 500) / 2, [18, 30.5, 65]
    wanted = pd.cut(ages, [-np.inf, *edges, np.inf], right=False, labels=bin_names(edges)).tolist()
    assert binned(ages, edges, "age").tolist() == wanted
    assert binned([str(age).replace(".", ",") for age in ages], edges, "age").tolist() == wanted


def test_what_is_no_number_is_said():
    with pytest.warns(FairattnWarning, match="'NA'"):
        assert binned(["NA", "", None, "3"], [5], "age").tolist() == [None, None, None, "under 5"]
    with pytest.raises(FairattnError, match=r"'age'.*'50\+'"):
        binned(["50+"], [5], "age")


@pytest.mark.parametrize("option", ["age", "age=", "=30", "age=50,30", "age=old", "age=nan"])
def test_wrong_edges_are_refused(option):
    with pytest.raises(FairattnError, match="30,50"):
        parse_bins([option])
