"""Format 1 to format 2, a module for each part of the state."""

from driftloop.storage.migrations.from_1 import options

STEPS = (options.record_defaults,)
