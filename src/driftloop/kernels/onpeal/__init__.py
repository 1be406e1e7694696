"""The paired ensembles: OnPEAL and PEFAL."""
