"""Tables as people have them, each with the answer that was planted in it. The Judge learns from these alone.

When a real table goes wrong, its trait belongs here.
"""
