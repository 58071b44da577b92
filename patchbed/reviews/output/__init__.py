"""A review as text, a page, a reply and JSON."""
