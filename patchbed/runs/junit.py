"""A report as JUnit XML."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from patchbed.files import printable
from patchbed.runs.report import Case, Outcome, Report

TAGS = {  # Any other bad outcome is an "error".
    Outcome.SKIPPED: "skipped",
    Outcome.FAILED: "failure",
    Outcome.KERNEL_REPORT: "failure",
}


def write(report: Report, path: Path) -> None:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=report.suite or "boot")
    allowed = [("allowed_report", headline) for headline in report.allowed]
    _add_properties(suite, [*report.kernel.properties.items(), *allowed])
    for test in report.counted:
        for leaf in test.leaves:
            classname, name = _address(suite.attrib["name"], test, leaf)
            element = SubElement(suite, "testcase", classname=printable(classname))
            element.set("name", printable(name))
            element.set("time", f"{test.seconds / len(test.leaves):.3f}")
            _add_properties(element, leaf.properties)
            if leaf.outcome is not Outcome.PASSED:
                why = SubElement(element, TAGS.get(leaf.outcome, "error"))
                why.set("message", printable(leaf.reason))
                why.text = printable("\n".join(filter(None, [leaf.log, leaf.trouble])))
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in counted.items():
        suite.set(attribute, str(len(suite.findall(f".//{tag}"))))
    suite.set("time", f"{sum(test.seconds for test in report.tests):.3f}")
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _address(suite: str, test: Case, leaf: Case) -> tuple[str, str]:
    """The class name and the name. A pytest node id gets those that pytest would give it."""
    file, separator, inside = leaf.name.partition(".py::")
    if not separator:
        return f"{suite}.{test.name}", leaf.name
    function, bracket, parameters = inside.partition("[")
    *classes, name = function.split("::")
    return ".".join([file.replace("/", "."), *classes]), name + bracket + parameters


def _add_properties(parent: Element, properties: Iterable[tuple[str, str]]) -> None:
    if pairs := list(properties):
        element = SubElement(parent, "properties")
        for name, value in pairs:
            SubElement(element, "property", name=printable(name), value=printable(value))
