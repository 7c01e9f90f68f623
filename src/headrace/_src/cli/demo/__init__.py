"""`headrace demo`: a small trained model, the digits that it reads, and the show itself."""
