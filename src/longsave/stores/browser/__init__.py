"""Saves in a web page under Pyodide, where a plain path leads to the browser's storage."""
