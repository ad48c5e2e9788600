"""The codecs of scalars, containers and converted values."""
