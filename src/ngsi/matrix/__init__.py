"""The matrix domain: grammar, fitting, scoring and guiders."""
