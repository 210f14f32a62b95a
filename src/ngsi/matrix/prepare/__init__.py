"""From a user's numbers to the columns to model, and back."""
