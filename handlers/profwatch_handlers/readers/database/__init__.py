from ...sources import Format

FORMATS: tuple[Format, ...] = ()
