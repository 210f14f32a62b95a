"""The plain record of an analysis, the tables that follow from it, and its saved form."""
