"""Files and folders, by TF1's names."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.io.open_files": "FastGFile=GFile",
        "api.v1.files": """Copy DeleteRecursively Exists Glob IsDirectory ListDirectory MakeDirs
            MkDir Remove Rename Stat Walk""",
    },
)
