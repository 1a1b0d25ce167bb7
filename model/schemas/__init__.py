"""Users' JSON Schemas: compiling them, checking values, and making examples."""
