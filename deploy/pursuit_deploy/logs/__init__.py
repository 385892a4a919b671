"""Flight logs: their schema, writer and reader, and `pursuit log show` and `replay`."""
