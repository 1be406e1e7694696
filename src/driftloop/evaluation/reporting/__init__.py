"""Results as tables, sentences and HTML pages."""
