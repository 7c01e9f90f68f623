"""`headrace alias`."""

from argparse import Namespace

from headrace._src.alias import installing
from headrace._src.base.errors import PermissionDeniedError
from headrace._src.cli import terminal


def execute(options: Namespace) -> None:
    site = installing.site_folder()
    try:
        if options.action == "install":
            installing.install(options.version)
            done = (
                f"`import tensorflow` now gives Headrace, as version {options.version}, in {site}"
            )
        elif installing.uninstall():
            done = f"removed the alias from {site}"
        else:
            done = f"there is no alias in {site}"
    except OSError as error:
        message = f"cannot change {site}: {error.strerror}; use a virtual environment of your own"
        raise PermissionDeniedError(None, None, message) from None
    terminal.say(done)
