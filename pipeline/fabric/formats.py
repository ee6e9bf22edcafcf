"""The fabric formats, in the order in which they are tried."""

from pipeline.site.uploads import Format

FORMATS: tuple[Format, ...] = ()
