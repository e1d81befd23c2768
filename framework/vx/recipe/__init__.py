"""From a TOML file and command-line settings to a checked recipe."""
