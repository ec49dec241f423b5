"""How sure a comparison is: paired differences, their extremes, and what rows are worth."""
