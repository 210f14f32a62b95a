"""The mathematics behind what people ask of factors: how many, their rotation, their errors and their fit."""
