"""Run every case that has a signature through `saved_model.load(path).signatures`."""

import argparse
import sys

import cases

import headrace


def check(case):
    model = headrace.saved_model.load(case.path, case.facts["tags"])
    feeds = {name: headrace.constant(array) for name, array in case.feeds.items()}
    for call in case.calls(3):  # Later calls run compiled code.
        case.compare(model.signatures[case.facts["signature"]](**feeds), f"on call {call}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", help="they hold the cases; see cases.py")
    found = cases.below(*parser.parse_args().folders)
    return cases.check_each([each for each in found if each.facts.get("signature")], check)


if __name__ == "__main__":
    sys.exit(main())
