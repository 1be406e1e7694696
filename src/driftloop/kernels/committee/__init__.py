"""The committee, its members and its query strategy."""
