"""Which columns are data, and which name, date or describe the rows."""
