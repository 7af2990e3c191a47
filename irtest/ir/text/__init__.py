"""The text form: reading and printing it, and the weights beside it."""
