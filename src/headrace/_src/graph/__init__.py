"""The graph IR, and its conversion from GraphDef."""
