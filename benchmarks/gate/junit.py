r"""Verdicts as JUnit XML, which CI servers show as tests."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from benchmarks.cells import legible
from benchmarks.gate.verdicts import Verdict
from cgmmd.storage.atomic import replacing

__all__ = ["write_junit"]


def write_junit(verdicts: Sequence[Verdict], path: Path) -> None:
    failures = sum(not verdict.passed for verdict in verdicts)
    counts = {"tests": str(len(verdicts)), "failures": str(failures), "errors": "0"}
    suite = SubElement(root := Element("testsuites", counts), "testsuite", counts, name="cgmmd")

    for subject, check, passed, message in verdicts:
        case = SubElement(suite, "testcase", classname=legible(subject), name=legible(check))

        if passed:
            SubElement(case, "system-out").text = legible(message)
        else:
            SubElement(case, "failure", message=legible(message))

    indent(root)

    with replacing(path) as temporary:
        ElementTree(root).write(temporary, "utf-8", xml_declaration=True)
