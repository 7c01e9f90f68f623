"""Finding the files beside a program."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.command_line": "get_data_files_path get_path_to_datafile",
    },
)
