"""The only code that imports Ray: starting or joining it, and the actors."""
