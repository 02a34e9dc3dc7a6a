"""What the dashboard knows of the registry, and the work that it keeps off the drawing loop."""
