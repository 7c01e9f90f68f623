"""Workers in other processes. Ray starts them and carries their messages."""
