"""The built-in components. They use only the public API of vx and register through entry points."""
