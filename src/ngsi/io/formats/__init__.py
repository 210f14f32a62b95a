"""One module per file format. Each has `read(source, options) -> Table`."""
