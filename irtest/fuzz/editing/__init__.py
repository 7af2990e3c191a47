"""Models as nodes and wires, and the edits that make them smaller."""
