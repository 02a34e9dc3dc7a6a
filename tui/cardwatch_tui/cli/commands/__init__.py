"""One module for each group of commands. Each imports the library inside its commands, to start quickly."""
