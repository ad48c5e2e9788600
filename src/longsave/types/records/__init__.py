"""The codecs of objects with named attributes."""
