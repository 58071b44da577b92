"""Check the SARIF of some reviews against its schema, which OASIS publishes.

python tests/long/sarif.py sarif-schema-2.1.0.json build/results/queue/*/review.sarif
"""

import json
import sys
from pathlib import Path

import jsonschema

schema, *logs = (json.loads(Path(name).read_text(encoding="utf-8-sig")) for name in sys.argv[1:])
for log in logs:
    jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
results = sum(len(log["runs"][0]["results"]) for log in logs)
print(f"{len(logs)} files with {results} results are valid")
