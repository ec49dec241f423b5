"""`judge`: the verdict on a corrected model, and which model ships."""
