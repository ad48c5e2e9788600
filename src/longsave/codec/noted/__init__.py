"""The note of types, which keeps a value's class when its annotation is loosened. docs/formats.md specifies it.

Data is written without `$type` wherever the annotation tells the class. If the annotation later goes from `Item` to
`Any`, only the note can tell that an object was an `Item`, and not a dict.
"""
