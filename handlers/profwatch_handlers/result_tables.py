"""Every table that a stored result can be asked for."""

from .processes import PROCESSES
from .summaries import DERIVED_TABLES
from .tables import TABLES

RESULT_TABLES = (*TABLES, PROCESSES, *DERIVED_TABLES)
