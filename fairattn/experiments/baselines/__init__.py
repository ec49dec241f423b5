"""The field's baselines, one to a file or folder. Importing this package registers them, and the method of `fit`."""

import pkgutil
from importlib import import_module

from fairattn.experiments.registry import register_method
from fairattn.fitting.methods.auto import Auto
from fairattn.fitting.methods.poe import ProductOfExperts

register_method("auto")(Auto)
register_method("poe")(ProductOfExperts)
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
