"""mail -> series: a mailbox is split, read, sorted into postings and stored under patches/."""

import logging

# b4 logs as it parses, and a logger that has no handler prints.
logging.getLogger("b4").addHandler(logging.NullHandler())
