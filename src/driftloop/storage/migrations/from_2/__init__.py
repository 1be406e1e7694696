"""Format 2 to format 3. Each module here migrates one part of the state, with its `migrate`."""

from importlib import import_module
from pkgutil import iter_modules

STEPS = tuple(import_module(f"{__name__}.{each.name}").migrate for each in iter_modules(__path__))
