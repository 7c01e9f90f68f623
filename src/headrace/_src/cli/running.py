"""`headrace run`."""

from argparse import Namespace

from headrace._src.cli import results
from headrace._src.cli.opening import open_model, read_feeds
from headrace._src.cli.placing import caller


def execute(options: Namespace) -> None:
    write = results.writer_for(options.output)  # First, so that a typo there wastes no work.
    model = open_model(options)
    write(results.as_arrays(caller(options, model, read_feeds(options, model))()))
