"""The only layer that touches the game's objects.

A `Place` is a declared type, and a `Kind` knows one class. The compiler makes both from annotations.
The writer and the fast reader work on whole columns; the walker and the careful reader go value by value.
"""
