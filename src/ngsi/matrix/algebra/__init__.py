"""Gaussian messages, spectra and autoregression, on plain arrays."""
