"""How much a verdict from few group labels finds, and whether its intervals hold."""
