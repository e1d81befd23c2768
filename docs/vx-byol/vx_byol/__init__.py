"""An example vx plugin."""
