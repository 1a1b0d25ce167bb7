"""`fissile dev --debug`: one address for an editor, whichever instance runs the function."""
