"""The experiments of the VACS and OnPEAL papers, with the published figures beside ours."""
