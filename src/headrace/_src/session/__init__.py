"""Graphs that users build and edit node by node, and the sessions that run them."""
