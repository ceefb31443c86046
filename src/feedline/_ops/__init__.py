"""The nodes of a pipeline: their interfaces in node.py and stage.py, and one operator in each other file."""
