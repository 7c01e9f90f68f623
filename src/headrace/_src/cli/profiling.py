"""`headrace profile`."""

from argparse import Namespace

from headrace._src.cli import terminal
from headrace._src.cli.benching import feeds_to_time
from headrace._src.cli.opening import open_model
from headrace._src.cli.results import check_folder


def execute(options: Namespace) -> None:
    if options.trace:
        check_folder(options.trace)  # First, so that a typo there wastes no work.
    model = open_model(options)
    profile = model.profile(feeds_to_time(options, model), runs=options.runs, trace=options.trace)
    for line in profile.table(None if options.all else 30).split("\n"):
        terminal.say(line)
    if options.trace:
        terminal.note(f"wrote {options.trace}, which ui.perfetto.dev and chrome://tracing open")
