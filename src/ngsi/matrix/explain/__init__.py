"""The mathematics behind what people ask of a fit: main factors and their rotation."""
