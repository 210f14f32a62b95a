"""The fitted model that users take to new rows. It holds none of the rows that it was fitted to."""
