"""The generator: scenarios, their modifiers, and their Bayes risks."""
