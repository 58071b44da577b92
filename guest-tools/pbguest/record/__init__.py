"""The guest's half of `invoke record`."""
