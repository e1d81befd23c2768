"""Finding plugins and checking their options."""
