"""Find the table in rows of text cells, whether they come from a text file or a worksheet."""
