"""Check that each model still gives its expected output when trainable, and when saved again."""

import argparse
import sys
import tempfile

import cases

import headrace


def check(case, with_gradients):
    model, feeds = headrace.load(case.path, trainable=True, **case.load_options), case.feeds
    with tempfile.TemporaryDirectory() as saved:
        model.save(saved)
        case.compare(headrace.load(saved)(feeds), "after a save")
    with headrace.GradientTape(watch_accessed_variables=with_gradients) as tape:
        results = model(feeds)
    case.compare(results, "on a tape")
    if not case.facts.get("stateful"):
        case.compare(model(feeds), "when trainable")
    if with_gradients:
        targets = [each for each in results.values() if each.dtype.is_floating]
        found = tape.gradient(targets, model.trainable_variables)
        count = sum(each is not None for each in found)
        print(f"{case.name}: {count} of {len(found)} weights get a gradient")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="it holds the cases; see cases.py")
    parser.add_argument("--gradients", action="store_true", help="count the weights that get one")
    options = parser.parse_args()
    return cases.check_each(cases.below(options.folder), lambda x: check(x, options.gradients))


if __name__ == "__main__":
    sys.exit(main())
