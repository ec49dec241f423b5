"""Where the pickles of earlier releases look for FairClassifier."""

from fairattn.support.lazy import on_first_use

__getattr__ = on_first_use("fairattn", {"FairClassifier": "runs.upgrade.pickles"})
