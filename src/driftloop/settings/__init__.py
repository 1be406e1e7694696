"""Settings from flags, then `DRIFTLOOP_*` variables, then `driftloop.toml`."""

from driftloop.settings.fields import Settings
from driftloop.settings.loading import choose_settings, load_settings

__all__ = ["Settings", "choose_settings", "load_settings"]
