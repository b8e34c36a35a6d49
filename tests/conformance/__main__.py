"""List the backend cases that fail, a line for each: `python -m tests.conformance [--compiled] [PATTERN]`."""

import argparse
import re

from tests.conformance.suite import cases, check

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
parser.add_argument("--compiled", action="store_true", help="use the compiler, not the interpreter")
arguments = parser.parse_args()

chosen = {name: case for name, case in cases().items() if re.search(arguments.pattern, name)}
passed = 0
for name, case in chosen.items():
    try:
        check(case, arguments.compiled)
        passed += 1
    except Exception as error:
        print(f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:240]}", flush=True)
print(f"{passed} of {len(chosen)} pass")
