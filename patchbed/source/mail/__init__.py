"""Importing a series from mail, a pull request or bare diffs.

`reader` turns the input into a MailedSeries, and `store` writes that to a series folder.
"""

import logging

# b4 logs while it parses. Without a handler, Python would print those records.
logging.getLogger("b4").addHandler(logging.NullHandler())
