"""Run yamllint on some files, and validate the netlink specs among them against their schemas."""

# mypy: disable-error-code="import-not-found, import-untyped"
import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jsonschema
import yaml
from yamllint import linter
from yamllint.config import YamlLintConfig

NETLINK = "Documentation/netlink"
STRICT = YamlLintConfig("extends: default")  # as `make -C tools/net/ynl lint` has it
RELAXED = YamlLintConfig("{extends: relaxed, rules: {line-length: disable}}")

errors: list[dict[str, object]] = []
complaints: list[dict[str, object]] = []


def check(file: str) -> None:
    text, is_spec = Path(file).read_text(errors="replace"), file.startswith(f"{NETLINK}/specs/")
    try:
        problems = list(linter.run(text, STRICT if is_spec else RELAXED))
    except yaml.YAMLError as error:  # It has a character that YAML forbids.
        errors.append({"text": f"syntax error: {error}", "file": file})
        return
    for one in problems:
        found = {"text": one.message, "file": file, "line": one.line}
        (errors if one.rule in (None, "syntax") else complaints).append(found)
    if is_spec and file not in (one["file"] for one in errors):
        validate(file, text)


def validate(file: str, text: str) -> None:
    """ynl refuses a spec that does not fit its schema, so that is an error."""
    try:
        spec = yaml.load(text, yaml.CSafeLoader)
        schema = Path(NETLINK, f"{spec.get('protocol', 'genetlink')}.yaml").read_text()
        jsonschema.validate(spec, yaml.load(schema, yaml.CSafeLoader))
    except jsonschema.ValidationError as error:
        place, line = "/".join(map(str, error.absolute_path)), line_of(text, error.absolute_path)
        errors.append({"text": f"{place}: {error.message[-400:]}", "file": file, "line": line})
    except (jsonschema.SchemaError, yaml.YAMLError, OSError, AttributeError) as error:
        first = str(error).partition("\n")[0]
        errors.append({"text": f"it cannot be validated: {first}", "file": file})


def line_of(text: str, path: Iterable[str | int]) -> int:
    node: Any = yaml.compose(text, yaml.CSafeLoader)
    for step in path:
        if isinstance(node, yaml.SequenceNode):
            node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            node = next((value for key, value in node.value if key.value == step), node)
    return int(node.start_mark.line) + 1


for name in json.load(sys.stdin):
    check(name)
print(json.dumps({"errors": errors, "complaints": complaints}))
