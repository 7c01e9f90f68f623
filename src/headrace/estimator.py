"""Out of scope: its names can be mentioned, and using one raises an error that says so."""

from headrace._src.api.out_of_scope import leave_out as _leave_out

_leave_out(__name__)
