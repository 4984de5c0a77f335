"""Reading a file of rows, as people save it."""
