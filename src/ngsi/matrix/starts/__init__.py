"""Good first guesses, with their sizes, for the priors whose fits have local optima."""
