"""Reading a pickle without importing or calling anything that it names.

`opcodes` runs the file into a `graph` that only describes the calls. `translation` turns that into plain data, with
`kinds` and `instances`. `fitting` adapts the data to the annotations, before and after the migrations.
"""
