"""The final fit of a large matrix, a tile at a time, so that memory stays near the size of the data."""
