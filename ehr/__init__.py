"""Reading what hospitals export."""
