"""Topics, Faust agents, order state and replay."""
