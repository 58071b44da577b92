"""guest + suite -> Report: the one runner, the one judge, and what is made of a Report."""
