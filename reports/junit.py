"""The view for a CI server's test report: a suite for each model, and a case for each of its checks."""

from __future__ import annotations

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..certify.gate.results import CheckResult, ModelCheck
from . import facts, wording
from .escaping import printable


def to_junit(result: CheckResult) -> str:
    root = Element("testsuites", name="rnncert")
    seen: Counter[str] = Counter()
    for model in result.models:
        name = printable(wording.subject(model.name, model.result))
        seen[name] += 1
        # A policy may check one file twice, and servers merge cases that share a name.
        _add_suite(root, model, name if seen[name] == 1 else f"{name} #{seen[name]}")
    for element in (root, *root):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {key: str(len(list(element.iter(tag)))) for key, tag in tags.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_suite(root: Element, model: ModelCheck, name: str) -> None:
    suite = SubElement(root, "testsuite", name=name, time="0")
    details = []
    if (result := model.result) is not None:
        rows = [*facts.evidence(result), *facts.scope(result, model.range_source)]
        details = [wording.headline(model.name, result), wording.meaning(result)]
        details += [f"{label}: {text}" for label, text in rows]
    for finding in model.findings:
        case = SubElement(suite, "testcase", classname=name, name=finding.id, time="0")
        message = f"{finding.requirement}: {finding.status}. {finding.evidence}"
        lines = [message, *(details if finding.id == "stability" else ())]
        if finding.status in ("failed", "error"):
            tag = "failure" if finding.status == "failed" else "error"
            body = SubElement(case, tag, type=finding.id, message=printable(message))
        else:
            body = SubElement(case, "system-out")
        body.text = "\n".join(map(printable, lines))
    if result is not None and not wording.accuracy_checked(model):
        case = SubElement(suite, "testcase", classname=name, name="fit", time="0")
        SubElement(case, "skipped", message=wording.ACCURACY_NOT_CHECKED)
