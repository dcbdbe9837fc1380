"""Prints a line for each test in a JUnit file: "ok - NAME", "not ok - NAME" or "skipped - NAME"."""

import sys
from xml.etree import ElementTree

for case in ElementTree.parse(sys.argv[1]).iter("testcase"):
    marks = {child.tag for child in case}
    outcome = "not ok" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "ok"
    print(outcome, "-", case.get("name"))
