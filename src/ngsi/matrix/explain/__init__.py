"""The mathematics behind what people ask of a fit: main factors, surprises and new rows."""
