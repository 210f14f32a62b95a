"""What people see of a result: the terminal summary, figures and HTML."""
