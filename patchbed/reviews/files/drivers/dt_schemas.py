"""What dt-mk-schema and dt-validate do, in steps that can be cached or left out."""

# mypy: disable-error-code="import-not-found, import-untyped"
import base64
import contextlib
import io
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dtschema
from dtschema import dtb_validate, validator

LISTING = "required", "additionalProperties", "unevaluatedProperties", "dependentRequired"
MOST_LINES, MOST_COLUMNS = 10, 400


def process(files: list[str]) -> str:
    """Leave out a binding that cannot be loaded. The check of bindings reports that."""
    found = []
    for file in files:
        with contextlib.suppress(Exception):
            if (schema := validator.process_schema(file)) and isinstance(schema.get("$id"), str):
                validator.extract_types(
                    {file: schema}
                )  # It would fail for all when they are merged.
                dtschema.extract_compatibles(schema)
                found.append(json.dumps(schema))
    return f"[{','.join(found)}]"


def merge(parts: list[str]) -> tuple[str, list[str]]:
    loaded = (schema for part in parts for schema in json.loads(Path(part).read_text()))
    schemas: dict[str, Any] = {}
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        for schema in sorted(loaded, key=lambda one: one["$filename"]):
            if schemas.setdefault(id := schema["$id"].rstrip("#"), schema) is not schema:
                print(f"{schema['$filename']}: duplicate '$id' value '{id}'", file=sys.stderr)
        schemas |= {
            id: one for id, one in validator.process_schemas([]).items() if id not in schemas
        }
        validator.process_schemas = lambda _: schemas
        merged = dtschema.DTValidator([]).schemas
    messages = printed.getvalue().replace("\n\t", " ").splitlines()
    return json.dumps(merged, sort_keys=True), messages


def validate(job: dict[str, Any]) -> list[dict[str, Any]]:
    dtb_validate.show_unmatched, dtb_validate.match_schema_file = True, job["limit"]
    group, name = dtb_validate.schema_group("schema.json", True), Path(job["name"]).name
    undecodable: list[str] = []
    [root] = group.validator.decode_dtb(base64.b64decode(job["blob"]), undecodable)
    others = group.validator.decode_dtb(base64.b64decode(job["unlike"])) if job["unlike"] else []
    known = {described(*node) for other in others for node in nodes(other)}
    # In this order, since checking a node adds $nodename to it.
    for path, node, disabled in [one for one in nodes(root) if described(*one) not in known]:
        group.check_node(root, node, disabled, path.rpartition("/")[2] or "/", path, name)
    return [
        *({"text": f"{name}: {one}", "node": "", "rule": one, "names": []} for one in undecodable),
        *map(complaint, group.diagnostics),
    ]


def nodes(
    node: dict[str, Any], path: str = "/", disabled: bool = False
) -> Iterator[tuple[str, dict[str, Any], bool]]:
    if isinstance(status := node.get("status"), list):
        disabled = "disabled" in status
    yield path, node, disabled
    for name, child in node.items():
        if isinstance(child, dict) and not name.startswith("__"):
            yield from nodes(child, f"{path.rstrip('/')}/{name}", disabled)


def described(path: str, node: dict[str, Any], disabled: bool) -> str:
    """A number's width counts. A node's own phandle does not: one new label renumbers them all."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: name == "phandle" or plain(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(plain, value))
        return value, getattr(value, "size", 0)

    return repr((path, disabled, plain(node)))


def complaint(found: dict[str, Any]) -> dict[str, Any]:
    keyword = str((found.get("schema_path") or [found["type"]])[-1])
    properties = [step for step in found.get("property_path", []) if isinstance(step, str)]
    names = found["compatible"] if keyword == "unmatched" else []
    if keyword in LISTING:
        names = re.findall("'([^']+)'", found["message"].partition(" not match")[0])
    lines = [shortened(line) for line in found["formatted"].splitlines()]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 2 : -1] = ["\t[...]"]
    rule = " ".join([*properties[-1:], keyword])
    return {
        "text": "\n".join(lines),
        "node": found["node"],
        "rule": rule,
        "names": [*map(str, names)],
    }


def shortened(line: str) -> str:
    half = MOST_COLUMNS // 2
    return line if len(line) <= MOST_COLUMNS else f"{line[:half]} [...] {line[-half:]}"


[(step, argument)] = json.load(sys.stdin).items()
STEPS: dict[str, Any] = {"process": process, "merge": merge, "validate": validate}
print(json.dumps(STEPS[step](argument)))
