"""Class-free descriptions of a schema, and how two of them differ."""
