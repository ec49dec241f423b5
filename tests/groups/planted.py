import numpy as np


def planted(rows, seed, link=0.95, shortcut=2.0, core=0.7, classes=2, width=40):
    """Features, labels and an attribute. The first feature shows the class weakly, and the second the attribute."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    attribute = np.where(random.random(rows) < link, labels % 2, 1 - labels % 2)
    features = random.normal(size=(rows, width))
    if classes == 2:
        features[:, 0] += core * (2 * labels - 1)
    else:
        features[np.arange(rows), 2 + labels] += 3 * core
    features[:, 1] += shortcut * (2 * attribute - 1)
    return features, labels, attribute


def worst_group(predictions, labels, attribute):
    cells = {(y, a) for y, a in zip(labels, attribute, strict=True)}
    return min((predictions == labels)[(labels == y) & (attribute == a)].mean() for y, a in cells)


def some(values, count):
    return np.where(np.arange(len(values)) < count, values, np.nan)
