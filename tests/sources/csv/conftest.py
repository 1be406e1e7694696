import pytest

from driftloop.sources import unpacking


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that these short files reach pyarrow too, and are cut in the middle of things."""
    monkeypatch.setattr(unpacking, "FIRST_PIECE_BYTES", 701)
    monkeypatch.setattr(unpacking, "PIECE_BYTES", 701)
