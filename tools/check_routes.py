"""Run every frozen graph among some cases through `import_graph_def` and `Session`."""

import argparse
import sys

import cases
from google.protobuf import text_format

import headrace as tf


def check(case):
    graph_def, outputs = tf.compat.v1.GraphDef(), case.facts["outputs"]
    if case.path.suffix in (".pbtxt", ".txt"):
        text_format.Parse(case.path.read_bytes(), graph_def)
    else:
        graph_def.ParseFromString(case.path.read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    with tf.compat.v1.Session(graph=graph) as session:
        case.compare(session.run({name: name for name in outputs}, case.feeds), "in a session")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="it holds the cases; see cases.py")
    parser.add_argument("--only", default="", help="run the cases with this text in their names")
    options = parser.parse_args()
    frozen = [x for x in cases.below(options.folder) if x.facts["kind"] == "graphdef"]
    return cases.check_each([each for each in frozen if options.only in each.name], check)


if __name__ == "__main__":
    sys.exit(main())
