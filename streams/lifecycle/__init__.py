"""How each event changes an order's state. It does no I/O."""
