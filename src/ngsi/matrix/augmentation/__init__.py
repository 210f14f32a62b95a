"""The sampler behind multiple imputation. It takes what a pick found, and frees its covariance."""
