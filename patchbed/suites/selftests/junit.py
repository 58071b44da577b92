"""Selftests' results as JUnit XML."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from patchbed.files import printable
from patchbed.suites.selftests.results import Outcome, Results

TAGS = {Outcome.SKIPPED: "skipped", Outcome.FAILED: "failure"}  # Any other trouble is an "error".


def write(results: Results, path: Path) -> None:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=results.collection)
    properties = SubElement(suite, "properties")
    for name, value in results.kernel.properties.items():
        SubElement(properties, "property", name=name, value=printable(value))
    for test in results.tests:
        for case in test.cases:
            element = SubElement(suite, "testcase", classname=f"{results.collection}.{test.name}")
            element.set("name", printable(case.name))
            element.set("time", f"{test.seconds / len(test.cases):.3f}")
            if case.outcome != Outcome.PASSED:
                why = SubElement(element, TAGS.get(case.outcome, "error"))
                why.set("message", printable(case.reason))
                why.text = printable(case.log + case.trouble)
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in counted.items():
        suite.set(attribute, str(len(suite.findall(f".//{tag}"))))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
