"""GraphDefs, binary and text, to and from the IR."""
