"""Groups of rows that stand apart, whatever their shapes."""
